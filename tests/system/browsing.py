from tests.shared_data import ROOT
from tests.system.installation import PASSWORD

_AXE = (ROOT / "tests" / "vendor" / "axe-core" / "axe.min.js").read_text(encoding="utf-8")
# A rule's findings all have the rule's impact, so the milder rules need not run.
_RUN_AXE = """() => {
  const mild = axe._audit.rules.filter((rule) => ["minor", "moderate"].includes(rule.impact));
  const rules = Object.fromEntries(mild.map((rule) => [rule.id, { enabled: false }]));
  return axe.run({ rules, resultTypes: ["violations"] }).then((found) => found.violations);
}"""


def sign_in(page, installation, name):
    page.goto(f"{installation.url}/sign-in/")
    page.get_by_label("User name").fill(name)
    page.get_by_label("Password").fill(PASSWORD)
    page.get_by_role("button", name="Sign in").click()
    page.get_by_role("button", name="Sign out").wait_for()


def wait_for_charts(page):
    page.wait_for_function(
        "() => [...document.querySelectorAll('.chart')].every((c) => c.querySelector('svg'))"
    )


def assert_accessible(page):
    """No serious or critical axe-core finding, with every chart drawn and every table unfolded."""
    wait_for_charts(page)
    page.evaluate(
        "document.querySelectorAll('details:not(.drop)').forEach((each) => (each.open = true))"
    )
    page.evaluate(_AXE)
    findings = [
        (finding["id"], [node["html"][:200] for node in finding["nodes"][:3]])
        for finding in page.evaluate(_RUN_AXE)
        if finding["impact"] in ("serious", "critical")
    ]
    assert findings == [], page.url
