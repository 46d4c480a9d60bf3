"""A user's module, as it was when release 1.2 stored the jobs and entries that name it."""

import os


class Highest:
    """Plays the highest legal action, and fails in the block that MINE_FAILS_AT counts to."""

    games_at_once = 4
    blocks = 0

    def __init__(self, rules=None):
        pass

    def reset(self, seeds):
        self.blocks += 1
        if str(self.blocks) == os.environ.get("MINE_FAILS_AT"):
            raise RuntimeError("stopped half way")

    def act(self, observations, masks):
        return masks.shape[1] - 1 - masks[:, ::-1].argmax(axis=1)


def learn(task):
    if str(task.seed) == os.environ.get("MINE_FAILS_AT"):
        raise RuntimeError("stopped half way")
    env = task.make_vec(4)
    env.reset()
    env.step(env.action_masks().argmax(axis=1))
    task.validate(Highest(), 5)
    return Highest()
