//! Opens a page in headless Chromium, which can resolve no name and has no profile.

use std::fs;

use serde_json::Value;
use url::form_urlencoded;

use crate::tagger::Launch;
use crate::tools;

const SWITCHES: [&str; 10] = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--disable-background-networking",
    "--disable-component-update",
    "--no-first-run",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND",
    "--user-data-dir=profile",
];
const BEFORE: &str = r#"<script>
window.troubles = [];
addEventListener("error", (event) => troubles.push(event.message ?? "a failed request"), true);
addEventListener("securitypolicyviolation", (event) => troubles.push(event.blockedURI));
</script>"#;
const MARKER: &str = "data-outcome=\"";

/// Loads `page` from a file, runs `script` as the body of a function, and gives what that returns.
/// It is a failure if the page throws an error or asks for anything.
#[track_caller]
pub fn evaluate(page: &str, script: &str) -> Value {
    let after = format!(
        r#"<script>
addEventListener("load", () => setTimeout(() => {{
  let result = null;
  try {{ result = (() => {{ {script} }})(); }} catch (error) {{ troubles.push(String(error)); }}
  troubles.push(...performance.getEntriesByType("resource").map((request) => request.name));
  document.documentElement.dataset.outcome = encodeURIComponent(JSON.stringify({{ result, troubles }}));
}}));
</script>"#
    );
    let directory = crate::reaper::scratch_dir();
    let file = directory.path().join("page.html");
    let watched = page.replacen("<head>", &format!("<head>{BEFORE}"), 1) + &after;
    fs::write(&file, watched).expect("the scratch directory is writable");

    let url = format!("file://{}", file.display());
    let output = chromium()
        .args(["--virtual-time-budget=1000", "--dump-dom", &url])
        .run()
        .expect_code(0);
    let encoded = output
        .stdout
        .split_once(MARKER)
        .and_then(|(_, rest)| rest.split_once('"'));
    let Some((encoded, _)) = encoded else {
        panic!("the script did not run:\n{}", output.stderr)
    };
    let text: String = form_urlencoded::parse(encoded.as_bytes())
        .map(|(text, _)| text)
        .collect();
    let mut outcome: Value = serde_json::from_str(&text).expect("the outcome is JSON");
    assert_eq!(
        outcome["troubles"],
        Value::Array(Vec::new()),
        "the page threw errors or made requests"
    );
    outcome["result"].take()
}

fn chromium() -> Launch {
    let found = tools::chromium().unwrap_or_else(|error| panic!("{error:#}"));
    let mut launch = Launch::new(found.program)
        .args(SWITCHES)
        .env("PATH", "/usr/bin:/bin");
    // It would look for the desktop's services otherwise.
    launch = launch
        .env("DBUS_SYSTEM_BUS_ADDRESS", "disabled:")
        .env("DBUS_SESSION_BUS_ADDRESS", "disabled:");
    for (name, value) in found.environment {
        launch = launch.env(name, value);
    }
    // Chromium does not start as root with its sandbox.
    if rustix::process::geteuid().is_root() {
        launch.arg("--no-sandbox")
    } else {
        launch
    }
}
