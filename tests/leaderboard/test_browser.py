"""The pages in headless Chromium."""

import os
import shutil

import pyarrow.csv
import pytest
from playwright.sync_api import expect, sync_playwright

OFFLINE = [
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
NAME = "<img src=x onerror=alert(1)> ${1+1} {{value}}"


@pytest.fixture
def page(server):
    chromium = os.environ.get("EDBENCH_CHROMIUM") or shutil.which("chromium")
    if chromium is None:
        pytest.skip("no chromium on PATH; set EDBENCH_CHROMIUM")
    expect.set_options(timeout=120_000)
    with sync_playwright() as playwright:
        software_3d = ["--disable-gpu", "--enable-unsafe-swiftshader"]
        page = playwright.chromium.launch(executable_path=chromium, args=OFFLINE + software_3d).new_page()
        page.set_default_timeout(120_000)
        faults, loads = [], []
        page.on("pageerror", faults.append)
        page.on("load", loads.append)
        page.on("response", lambda reply: reply.status > 400 and faults.append(reply.url))
        page.on("request", lambda request: request.url.startswith(server.url) or faults.append(request.url))
        page.goto(f"{server.url}/?task=ed5-mm")
        yield page
        assert (faults, len(loads)) == ([], 1)


def test_upload_then_board_entry_and_molecule(page, predict, tmp_path):
    def tab(name):
        page.get_by_role("navigation").get_by_role("link", name=name).click()

    names = page.locator(".standings tbody tr:visible td.name > a")
    expect(names).to_have_count(2)
    run = predict("ed5-mm", 1e-3)
    for name, table in {"short.csv": run.slice(1), "predictions.csv.gz": run}.items():
        with pyarrow.output_stream(tmp_path / name) as stream:
            pyarrow.csv.write_csv(table, stream)

    tab("Submit")
    page.get_by_label("Name").fill(NAME)
    page.set_input_files("#runs", tmp_path / "short.csv")
    page.get_by_role("button", name="Submit").click()
    expect(page.locator("#outcome")).to_contain_text(f"short.csv: missing id(s) '{run['id'][0]}'")
    page.set_input_files("#runs", tmp_path / "predictions.csv.gz")
    page.get_by_role("button", name="Check only").click()
    expect(page.locator("#outcome")).to_contain_text("Nothing was scored")
    page.get_by_label("Parameters").fill("1200")
    page.get_by_role("button", name="Submit").click()
    expect(page.locator("tr.mine td.name > a")).to_have_text(NAME)
    expect(page.locator("tr.mine")).to_contain_text("1.2 k")
    expect(page.locator(".verdict")).to_contain_text(f"{NAME} beats")

    page.get_by_role("button", name="Rank").click()
    expect(names.last).to_have_text(NAME)
    page.get_by_label("Search entries").fill("IMG")
    expect(names).to_have_text([NAME])
    with page.expect_download() as download:
        page.get_by_role("link", name="Export CSV").click()
    assert NAME in download.value.path().read_text(encoding="utf-8")

    names.click()
    expect(page.locator("#entry h2")).to_have_text(NAME)
    expect(page.locator("#plots .scatterlayer").first.locator(".point")).to_have_count(len(run))
    page.get_by_label("Compare with").select_option(index=1)
    expect(page.locator("#plots .legendtext").first).to_have_text(NAME)

    worst = page.locator("#worst tbody a").first
    molecule = worst.inner_text()
    worst.click()
    expect(page.locator("#molecule")).to_contain_text("dipole_magnitude")
    title = page.locator("#picture .gtitle")
    expect(title).to_have_text(f"{molecule}: density 0.1 e/Bohr³")
    expect(page.locator("#picture .gl-container canvas")).to_be_visible()
    page.get_by_role("spinbutton").fill("0.25")
    expect(title).to_have_text(f"{molecule}: density 0.25 e/Bohr³")
    page.get_by_label("Molecule").click()
    option = page.get_by_role("option").last
    chosen = option.get_attribute("aria-label").split()[0]
    option.click()
    expect(title).to_have_text(f"{chosen}: density 0.25 e/Bohr³")
    page.get_by_text("cloud", exact=True).click()
    expect(title).to_contain_text("points with density ≥ 0.25")

    page.go_back()
    page.go_back()
    page.once("dialog", lambda dialog: dialog.accept())
    page.get_by_role("button", name="Withdraw").click()
    expect(names).to_have_count(2)
