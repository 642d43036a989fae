"""A plugin file whose method walks into a trap in epoch 2, once, if a test has set one."""

import contextlib
import os
import signal
import time
from pathlib import Path

import attrs

import pacrobust as pr


@attrs.frozen(kw_only=True)
class Trapped(pr.Wrapper):
    trap: str

    def perturb(self, model, batch, context):
        trap = Path(os.environ["TEST_TRAPS"], self.trap)
        if context.epoch == 2 and trap.exists():
            action = trap.read_text()
            trap.write_text(str(os.getpid()))
            print("a plugin may print")
            swallowed = [KeyboardInterrupt] if action == "swallow" else []
            with contextlib.suppress(*swallowed):
                trap.rename(trap.with_suffix(".sprung"))
                if action == "die":
                    os.kill(os.getpid(), signal.SIGKILL)
                while not trap.with_suffix(".released").exists():
                    time.sleep(0.02)
        return self.base.perturb(model, batch, context)


@pr.hookimpl
def pacrobust_methods():
    return [pr.Entry("test-trapped", Trapped, "Stops where a test wants it to")]
