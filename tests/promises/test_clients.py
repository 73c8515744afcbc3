from tests.promises.clients import RECORD, surface


def test_the_clients_keep_all_that_they_were_released_with():
    assert sorted(set(RECORD.read_text("utf-8").splitlines()) - surface()) == []
