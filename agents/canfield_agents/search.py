class SearchAgent: pass
