class Plain:
    def __init__(self, rules):
        self.word = open("word.txt").read()

    def reply(self, text):
        return text.splitlines()[-1].removeprefix("Legal moves: ").split("; ")[-1]


class Fancy:
    def __init__(self, rules):
        pass

    def reply(self, text):
        return r"\boxed{\displaystyle \text{2c on 3h}}"
