//! Whatever the layout of a JSON config, `wrap` takes every entry and `unwrap` restores the bytes.

use agentsan_clients::{ClientConfig, Guard};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

/// `_` is a gap, and `?` may be a trailing comma.
const ENTRIES: [&str; 6] = [
    r#"{_"command"_:_"a"_?_}"#,
    r#"{_"command"_:_"a"_,_"args"_:_[_]_?_}"#,
    r#"{_"args"_:_[_"é"_,_"--"_?_]_,_"command"_:_"a"_?_}"#,
    r#"{_"command"_:_[_"a"_?_]_?_}"#,
    r#"{_"url"_:_"https://a.example"_,_"type"_:_"sse"_?_}"#,
    r#"{_"type"_:_"remote"_,_"headers"_:_{_"K"_:_"v"_?_}_,_"url"_:_"https://a.example"_?_}"#,
];
const GAPS: [&str; 7] = ["", " ", "\n  ", "\r\n\t", " /* , ] */ ", " // }\n", "\n\n"];

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1), cases: 2000, failure_persistence: None, ..Default::default()
    })]

    #[test]
    fn any_layout_is_wrapped_and_restored(
        entry in prop::sample::select(&ENTRIES[..]),
        choices in prop::collection::vec(0..GAPS.len(), 40),
    ) {
        let mut choices = choices.into_iter();
        let laid_out = entry.chars().map(|character| match character {
            '_' => GAPS[choices.next().unwrap()].to_owned(),
            '?' => ["", ","][choices.next().unwrap() % 2].to_owned(),
            _ => character.to_string(),
        });
        let text = format!(r#"{{"servers": {{"a": {}}}}}"#, laid_out.collect::<String>());
        let guard = Guard { program: "agentsan".into(), ..Guard::default() };
        let file = tempfile::NamedTempFile::new().unwrap();
        let parsed = |text: &str| {
            std::fs::write(&file, text).unwrap();
            ClientConfig::read(file.path()).unwrap()
        };
        let wrapped = parsed(&text).wrap(&guard);
        prop_assert!(wrapped.steps[0].is_change(), "{}", text);
        prop_assert_eq!(parsed(&wrapped.text).unwrap(&guard).text, text);
    }
}
