import psutil
import pytest

from skhet._validation import check_fits_in_memory


def test_more_than_the_machine_has_is_refused():
    total = psutil.virtual_memory().total
    check_fits_in_memory(total, "It", "")
    with pytest.raises(ValueError, match=r"It would need .* GB of memory.*Ask less"):
        check_fits_in_memory(total + 1, "It", "Ask less.")
