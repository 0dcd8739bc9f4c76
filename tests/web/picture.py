"""Draws docs/images/web.png from the example as it runs: `python tests/web/picture.py`."""

import asyncio
import tempfile

from stage import HERE, button, chromium, example, expect, host_of, queues, shows, write


async def pose(page, host):
    await page.goto(f"http://{host}/?id=1")
    await write(page, "Publish the changelog")
    await button(page, "Approve").click()
    await expect(page.locator("#transcript")).to_contain_text("That is done.")
    await page.goto(f"http://{host}/?id=2")
    await write(page, "Review and publish the new prices")
    await shows(page, "#status", "Needs approval")

    await page.goto(f"http://{host}/?id=3")
    await write(page, "Migrate the orders table")
    await shows(page, "#tools .label", "Running")
    await write(page, "First publish a maintenance notice", "Control+Enter")
    await shows(page, "#status", "Needs approval")
    await write(page, "Then write a summary for the team", "Alt+Enter")
    await queues(page, "Then write a summary for the team")


async def main():
    with tempfile.TemporaryDirectory() as folder:
        async with example(folder) as program, chromium() as browser:
            page = await browser.new_page(viewport={"width": 1040, "height": 740}, color_scheme="light")
            await pose(page, await host_of(program))
            await page.screenshot(path=HERE.parents[1] / "docs/images/web.png")


if __name__ == "__main__":
    asyncio.run(main())
