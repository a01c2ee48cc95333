"""Where a worker does its arithmetic, and in which of the two forms that each heavy step has."""

from dataclasses import dataclass

from khumbu import hardware


@dataclass(frozen=True)
class Device:
    name: str = "cpu"  # torch's
    tuned: bool = False  # if not, the batched form in plain torch runs

    @staticmethod
    def cpu() -> "Device":
        return Device("cpu", hardware.runs_tuned_code())

    @property
    def is_gpu(self) -> bool:
        return self.name != "cpu"

    @property
    def has_bfloat16(self) -> bool:
        if not self.is_gpu:
            return hardware.cpu_has_bfloat16()
        import torch

        return torch.cuda.get_device_capability(self.name) >= (8, 0)


def gpu(card: int) -> Device:
    import torch

    # TF32, which cuDNN uses unasked, would move codes away from the CPU's.
    torch.backends.cudnn.allow_tf32 = False
    # cuDNN's attention is compiled anew for each length of clip, which takes far longer than running it.
    torch.backends.cuda.enable_cudnn_sdp(False)
    return Device(f"cuda:{card}")
