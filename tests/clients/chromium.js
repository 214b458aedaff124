import { execFileSync } from "node:child_process";
import { chromium } from "playwright-core";

/** The Chromium on PATH, with its own background traffic turned off. */
export const launch = () =>
  chromium.launch({
    executablePath: execFileSync("which", ["chromium"], { encoding: "utf8" }).trim(),
    args: ["--disable-background-networking", "--disable-component-update", "--disable-quic"],
  });
