"""The sandbox's stand-in for a web browser."""

from batchyard.sandbox import browser


def test_another_page_is_no_failure_so_that_no_real_browser_is_tried(capsys):
    browser.main("https://example.invalid/page")
    assert "Open it yourself: https://example.invalid/page" in capsys.readouterr().err
