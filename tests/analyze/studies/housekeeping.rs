//! What a tool does for itself is no alert.

use agentsan_fixtures::desk::Desk;

#[test]
fn headless_chromium_shows_a_page_with_no_alert() {
    let desk = Desk::new();
    desk.write("work/index.html", "<h1>Ferns</h1>");
    let browse = "chromium --headless --no-sandbox --disable-gpu --disable-background-networking \
                  --user-data-dir=/tmp/profile --screenshot=shot.png index.html; test -s shot.png";
    desk.observe(&[], browse);
    desk.analyze(&["--fail-on=warning"]).exits(0);
}
