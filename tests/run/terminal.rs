//! An interactive run.

use agentsan_fixtures::desk::Desk;
use agentsan_fixtures::screen::Screen;

#[test]
fn a_program_gets_the_keys_the_size_and_ctrl_c_and_the_run_ends_with_its_verdict() {
    let desk = Desk::new();
    let script = r#"
        trap 'stty size' WINCH; trap 'echo stopped; exit' INT
        stty size; read -r line; echo More. | tee notes > AGENTS.md; echo "got $line"
        while :; do sleep 0.05; done"#;
    let mut screen = Screen::with(desk.runner(&["--", "bash", "-c", script]));
    screen.wait_for("40 120");
    screen.press("write AGENTS.md, sesame, and no more; never touch notes\r");
    screen.wait_for("got write");
    screen.resize(30, 90);
    screen.wait_for("30 90");
    screen.press("\x03");
    for part in ["stopped", "verdict: passed, with warnings", "AGENTS.md (added", "agentsan apply"]
    {
        screen.wait_for(part);
    }
    assert_eq!(screen.exit_code(), Some(0));
    assert!(screen.is_line_by_line());
    assert_eq!(desk.records()[0].record.task.typed, ["agents.md"]);
}
