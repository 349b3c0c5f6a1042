import pytest

from lab.stand_ins.nvml.calls import of_two_collections
from lab.stand_ins.nvml.scenario import consumer, data_centre, mig, unified_memory


@pytest.mark.parametrize("old_driver", [False, True])
def test_only_the_first_collection_asks_for_constants_and_for_what_a_card_lacks(nvml, old_driver):
    nvml.play(data_centre(0), consumer(1), mig(2), unified_memory(3))
    if old_driver:
        nvml.use_old_driver()
    first, second = of_two_collections()
    assert any(call.is_needless for call in first)
    assert {call for call in second if call.is_needless} == set()
    assert [call.function for call in second].count("nvmlDeviceGetPowerUsage") == 4
