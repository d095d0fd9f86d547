"""Stop at once on SIGTERM, which is safe because every file is written whole or not at all."""

import signal
import threading

from lightning.pytorch import Callback, LightningModule, Trainer


class ExitOnSigterm(Callback):
    """Lightning's own handler exits with 0, and hangs unless every rank gets the signal together."""

    def _listen(self, trainer: Trainer, pl_module: LightningModule) -> None:
        def stop(number: int, _: object) -> None:
            if trainer.strategy.launcher:
                trainer.strategy.launcher.kill(number)
            raise SystemExit(128 + number)

        if threading.current_thread() is threading.main_thread():  # no other may set a handler
            signal.signal(signal.SIGTERM, stop)

    on_train_start = on_validation_start = on_test_start = on_predict_start = _listen
