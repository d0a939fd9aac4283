"""One audit with every verdict, as text, JSON, JUnit and a page in a real browser."""

import json
import shlex
import shutil
import time
from xml.etree import ElementTree

from playwright.sync_api import sync_playwright

from store import __version__
from store.build.add_directory import add_tree
from tests.support.driver import write_files


def test_a_file_named_like_a_tag_stays_text_in_every_report(shared, tmp_path):
    with shared.context() as context:
        add_tree(context, str(write_files(tmp_path / "tree", {"a": ""})), "vendor-blob", "1")
    html, junit = tmp_path / "audit.html", tmp_path / "audit.xml"
    names = ["leaks-markup", "ninja", "vendor-blob"]
    flags = ["--deep", "--html", html, "--junit", junit, "--auditor", "Ada <img>"]
    done = shared("audit", *names, *flags, code=1)
    assert "diffoscope failed" not in done.stderr
    odd = r"odd\x1b[31m\x0a\xff"
    assert f"\n  {odd}: a " in done.stdout
    assert "\n  <script>: a time\n" in done.stdout

    (suite,) = ElementTree.parse(junit).getroot()
    assert [suite.get(key) for key in ("tests", "failures", "errors", "skipped")] == list("3111")
    assert "\n<script>: a time\n" in suite.find("testcase/failure").text
    assert not list(suite.iter("script"))

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page, requests = browser.new_page(bypass_csp=True, offline=True), []
        page.on("request", lambda request: requests.append(request.url))
        page.goto(html.as_uri())
        assert requests == [html.as_uri()]
        assert page.title() == "Audit: mismatch"
        titles, texts = (page.locator(f".facts {tag}").all_inner_texts() for tag in ("dt", "dd"))
        facts = dict(zip(titles, texts, strict=True))
        assert (facts["Auditor"], facts["Release"]) == ("Ada <img>", f"store {__version__}")
        assert shlex.split(facts["Command"]) == ["store", "audit", *names, *map(str, flags)]
        assert time.strptime(facts["Date"], "%Y-%m-%d %H:%M UTC")
        assert page.locator("script, img").count() == 0
        assert page.locator(".file summary code").all_inner_texts() == ["<script>", odd]
        verdicts = page.locator(".overview td:first-child").all_inner_texts()
        assert verdicts == ["mismatch", "inconclusive", "match"]
        assert not page.locator(".deep pre").is_visible()
        page.click(".deep summary")
        assert "</pre><img src=x onerror" in page.locator(".deep pre").inner_text()
        page.screenshot(path=tmp_path / "audit.png", full_page=True)
        page.set_viewport_size({"width": 400, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") <= 400
        browser.close()

    report = json.loads(shared("audit", "leaks-markup", "--json", code=1).stdout)
    assert (report["format"], report["verdict"]) == (1, "mismatch")
    files = [found["file"] for found in report["results"][0]["differences"]]
    assert files == ["<script>", "odd\x1b[31m\n\udcff"]
