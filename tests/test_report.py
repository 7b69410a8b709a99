import os
import re
import shutil

import pytest
from selenium import webdriver
from selenium.webdriver.common.by import By
from selenium.webdriver.support.ui import WebDriverWait

import vpbench
from conftest import unavailable
from helpers import TINY, run
from test_tables import NASTY
from vpbench.api import ModelSpec

QUIET = (
    "headless disable-gpu disable-quic no-first-run disable-background-networking disable-component-update disable-sync"
)


@pytest.fixture
def browser(tmp_path):
    chromium, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (chromium and driver):
        unavailable("needs chromium and chromedriver")
    options = webdriver.ChromeOptions()
    options.binary_location = chromium
    as_root = hasattr(os, "geteuid") and os.geteuid() == 0
    for flag in [
        *QUIET.split(),
        f"user-data-dir={tmp_path / 'profile'}",
        "host-resolver-rules=MAP * ~NOTFOUND",
        *["no-sandbox"] * as_root,
    ]:
        options.add_argument(f"--{flag}")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as opened:
        yield opened


@pytest.mark.slow
def test_the_report_sorts_and_plays_with_no_network_and_no_error(browser):
    run(ModelSpec(name=NASTY, summary="", target="toys:TinyRecurrent", recurrent=True), TINY, sampler="ss", seeds=2)
    page = vpbench.report("runs", output="report.html")
    assert not re.search(r'(src|href)="(?!data:|#)', page.read_text("utf-8"))
    browser.get(page.absolute().as_uri())
    table = browser.find_element(By.TAG_NAME, "table")

    def column(number):
        return [cell.text for cell in table.find_elements(By.CSS_SELECTOR, f"td:nth-child({number})")]

    assert f"{NASTY} + ss" in column(1)
    heading = table.find_elements(By.TAG_NAME, "th")[4]
    for descending in (False, True):
        heading.click()
        values = [float(text.split()[0]) for text in column(5)]
        assert values == sorted(values, reverse=descending)
        assert len(set(values)) > 1

    video = browser.find_element(By.TAG_NAME, "video")
    browser.execute_script("arguments[0].scrollIntoView()", video)
    WebDriverWait(browser, 30).until(lambda _: video.get_property("currentTime") > 0.2)
    assert video.get_property("videoWidth") > 0
    assert all(image.get_property("naturalWidth") > 0 for image in browser.find_elements(By.TAG_NAME, "img"))
    assert browser.get_log("browser") == []
