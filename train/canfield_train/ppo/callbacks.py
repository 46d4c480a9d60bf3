from canfield_train.ppo.learner import check_callbacks as check_callbacks
