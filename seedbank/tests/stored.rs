//! Seeds and proofs, as they are kept.

use std::path::Path;

use agentsan_evidence::input::Step;
use agentsan_evidence::{Call, Input};
use agentsan_seedbank::{LockFile, Seed, Seeds};
use agentsan_state::State;
use serde_json::json;

#[test]
fn seeds_and_proofs_of_version_1_open() {
    let state = State::at(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/samples/state"));
    let seeds = Seeds::of(&state, "npm:archive").read().unwrap();
    assert_eq!(seeds[0].input.steps[0].arguments()["x"], "first");
    let proofs = LockFile::of(&state).read().unwrap();
    assert_eq!(proofs[0].package.to_string(), "npm:archive 1.0.0");
    assert_eq!(proofs[0].finding.argument, "/x");
}

#[test]
fn a_full_seedbank_drops_its_oldest_sequences_and_takes_no_huge_seed() {
    let folder = tempfile::tempdir().unwrap();
    let state = State::at(folder.path());
    let seed = |shape: usize, steps: usize, text: &str| {
        let step = Step::new(Call::to_tool("tool", json!({"a": text})));
        Seed { shape: shape.to_string(), input: Input::new(vec![step; steps]) }
    };
    let sequences = (1..400).map(|shape| seed(shape, 2, ""));
    let huge = seed(400, 1, &"a".repeat(9000));
    Seeds::of(&state, "p")
        .add([seed(0, 1, "")].into_iter().chain(sequences).chain([huge]))
        .unwrap();
    let kept = Seeds::of(&state, "p").read().unwrap();
    assert_eq!((kept.len(), &*kept[0].shape, &*kept[255].shape), (256, "0", "399"));
}
