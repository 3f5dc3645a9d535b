import pytest

from tests.web import factories


@pytest.mark.parametrize("address", ["/api/v1/sites/", "/api/v1/physicians/", "/procedures/"])
def test_a_sites_former_name_still_filters_for_those_who_have_the_site(address, pages):
    for name in ("North", "South"):
        site = factories.procedure(at=name).site
        site.name = f"{name} Wing"
        site.save()
    answer = pages.get(address, {"site": "north"})
    assert answer.status_code == 200
    if address == "/procedures/":
        assert '<option value="North Wing" selected>' in answer.text
    else:
        assert [each["procedures"] for each in answer.json()["results"]] == [1]
    assert pages.get(address, {"site": "South"}).status_code == 404
