//! JSON pointers.

use std::borrow::Cow;

/// A key as one step of a pointer.
pub fn escape_key(key: &str) -> Cow<'_, str> {
    if key.contains(['~', '/']) {
        key.replace('~', "~0").replace('/', "~1").into()
    } else {
        key.into()
    }
}

/// The keys that a pointer leads through, outermost first.
pub fn keys(pointer: &str) -> impl DoubleEndedIterator<Item = String> {
    let steps = pointer.strip_prefix('/').into_iter().flat_map(|rest| rest.split('/'));
    steps.map(|key| key.replace("~1", "/").replace("~0", "~"))
}
