//! The generator against real servers' tool lists, in the folder that `TOOL_LISTS` names.

mod exercise;

use agentsan_evidence::Tool;
use agentsan_evidence::text::clipped;
use serde_json::Value;

#[test]
fn all_but_a_thousandth_of_calls_are_valid_and_every_property_is_used() {
    let folder = std::env::var_os("TOOL_LISTS").expect("set TOOL_LISTS to a folder of tool lists");
    let files = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let lists = files.filter(|path| path.extension().is_some_and(|ending| ending == "json"));
    let (mut tools, mut calls, mut invalid, mut properties, mut unused) = (0, 0, 0, 0, 0);
    for list in lists {
        let list: Value = serde_json::from_slice(&std::fs::read(list).unwrap()).unwrap();
        for tool in list.get("tools").unwrap_or(&list).as_array().unwrap() {
            let exercised = exercise::exercise(Tool::from_definition(tool.clone()).unwrap());
            if !exercised.invalid.is_empty() || !exercised.unused.is_empty() {
                let problems = format!(
                    "{} invalid, first {:?}; unused: {:?}",
                    exercised.invalid.len(),
                    exercised.invalid.first(),
                    exercised.unused
                );
                println!("{}: {}", tool["name"], clipped(&problems, 500));
            }
            tools += 1;
            calls += exercised.calls;
            invalid += exercised.invalid.len() as u64;
            properties += exercised.properties;
            unused += exercised.unused.len();
        }
    }
    println!(
        "{tools} tools: {invalid} of {calls} calls invalid; {unused} of {properties} properties unused"
    );
    assert!(tools > 0 && invalid * 1000 <= calls && unused == 0);
}
