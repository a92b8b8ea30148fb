//! A check that breaks down has passed nothing.

use std::cell::RefCell;
use std::panic::{AssertUnwindSafe, catch_unwind};

use agentsan_evidence::finding::Resource;
use agentsan_evidence::text::{clipped, printable};
use agentsan_evidence::{Finding, Grade};
use agentsan_sanitizers::message::UNCHECKED_MESSAGE;
use agentsan_sanitizers::redact;

use crate::catalog::{Catalog, Definition, Verdict};

/// The findings of `check`, or a violation if it panics. `what` is a request or a definition, and
/// `exact` gives its text, so that allowing one lets no other through.
pub fn or_unchecked(
    (tool, what): (&str, &str),
    exact: impl FnOnce() -> String,
    check: impl FnOnce() -> Vec<Finding>,
) -> Vec<Finding> {
    catch_unwind(AssertUnwindSafe(check)).unwrap_or_else(|_| vec![failed(tool, what, &exact())])
}

/// The outcome of `review`. If that panics, gives a verdict that withholds the tool as the error.
pub fn or_withheld<T>(definition: &Definition, review: impl FnOnce() -> T) -> Result<T, Verdict> {
    catch_unwind(AssertUnwindSafe(review)).map_err(|_| withheld(definition))
}

fn failed(tool: &str, what: &str, exact: &str) -> Finding {
    let message = format!("the {what} can't be checked: agentsan's own check did not finish");
    let shown = format!("this {what} of {}", printable(&clipped(&redact(tool), 80)));
    let technique = format!("failed-{what}");
    Finding {
        resource: Resource { is_sensitive: true, ..Resource::new(shown, exact) },
        ..Finding::new(&UNCHECKED_MESSAGE, Grade::Violation, tool, "", &technique, message)
    }
}

fn withheld(definition: &Definition) -> Verdict {
    let violations = vec![failed(&definition.name, "definition", &definition.text)];
    Verdict { violations, withholds: true, held: None }
}

/// Definitions that the catalog knows, and that have no verdict yet. If this is dropped, since
/// their review broke down or its client hung up, they are withheld until they are listed again.
pub struct Unreviewed<'a> {
    catalog: &'a RefCell<Catalog>,
    definitions: Vec<Definition>,
}

impl<'a> Unreviewed<'a> {
    pub fn new(catalog: &'a RefCell<Catalog>, definitions: &[Definition]) -> Self {
        Self { catalog, definitions: definitions.to_vec() }
    }

    /// They have their verdicts, or need not wait for them.
    pub fn release(mut self) {
        self.definitions.clear();
    }

    /// Withholds them now, and gives why.
    pub fn withhold(self) -> Vec<Finding> {
        self.definitions.iter().flat_map(|it| withheld(it).violations).collect()
    }
}

impl Drop for Unreviewed<'_> {
    fn drop(&mut self) {
        let verdicts = self.definitions.iter().map(|it| (it.name.clone(), withheld(it)));
        self.catalog.borrow_mut().note_review(verdicts.collect());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LISTED: &str = r#"{"name":"a"}"#;

    #[test]
    fn a_panic_in_a_check_is_a_violation_about_that_one_request() {
        let broken =
            |call: &str| or_unchecked(("a", "request"), || call.into(), || panic!("a bug"));
        let (one, other) = (broken("one").remove(0), broken("other").remove(0));
        assert_eq!((&*one.rule, one.grade), ("unchecked-message", Grade::Violation));
        assert_ne!(one.live_id("server"), other.live_id("server"));
        assert_eq!(or_unchecked(("a", "request"), String::new, Vec::new), []);
    }

    #[test]
    fn a_panic_in_a_review_withholds_the_tool() {
        let definition = Definition { name: "a".into(), text: LISTED.into() };
        let verdict = or_withheld(&definition, || panic!("a bug")).err().unwrap();
        assert!(verdict.withholds && verdict.violations[0].grade == Grade::Violation);
    }

    #[test]
    fn a_review_that_never_ends_withholds_its_tools_and_the_next_list_is_reviewed_again() {
        let catalog = RefCell::new(Catalog::default());
        let list = || catalog.borrow_mut().learn(&[("a".into(), LISTED)], 10);
        drop(Unreviewed::new(&catalog, &list()));
        assert!(catalog.borrow().verdict("a").unwrap().withholds);

        let again = list();
        assert_eq!(again.len(), 1);
        let unreviewed = Unreviewed::new(&catalog, &again);
        catalog.borrow_mut().note_review(vec![("a".into(), Verdict::default())]);
        unreviewed.release();
        assert!(catalog.borrow().verdict("a").is_none());
    }
}
