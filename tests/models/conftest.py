import pytest
import torch


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    """Tests that take this run on the CPU everywhere, and on a GPU too where there is one."""
    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs a GPU")
    return request.param
