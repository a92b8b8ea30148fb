//! One note, as it is stored: a kind (1 byte), a minute (4), a digest (8), the length of a sealed
//! quote (1), and that.

use std::hash::{BuildHasher, RandomState};
use std::time::{Duration, SystemTime};

use sha2::{Digest, Sha256};

pub(super) const LIFE: Duration = Duration::from_secs(24 * 60 * 60);
const HEAD_BYTES: usize = 14;
/// Starts each quote, so that one which another key has sealed is known as such.
const OPENED: &[u8] = &[0; 4];
const NONCE_BYTES: usize = 8;
const LONGEST_QUOTE: usize = u8::MAX as usize - NONCE_BYTES - OPENED.len();

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Source {
    /// The notes from here on are of this conversation.
    Session = 1,
    /// The user typed it, a reply had it as a field, or a call went there before.
    Trusted,
    Prose,
    /// With an empty value: a hook saw a prompt.
    Prompt,
    /// With an empty value: text from elsewhere was read.
    OutsideText,
    /// With an empty value: notes were dropped before their time.
    Overflow,
    /// A hook has put this finding of this call to the user.
    Asked,
    /// A call read from this host.
    Visited,
}

#[derive(Clone, Copy)]
pub(super) struct Note<'a> {
    pub kind: u8,
    pub minute: u32,
    pub digest: u64,
    pub sealed: &'a [u8],
}

impl Note<'_> {
    /// With no value.
    pub fn of_overflow(keys: &Keys) -> Self {
        let (kind, digest) = (Source::Overflow as u8, keys.digest(""));
        Self { kind, minute: minute(), digest, sealed: &[] }
    }

    pub fn size(&self) -> usize {
        HEAD_BYTES + self.sealed.len()
    }

    pub fn write_to(&self, bytes: &mut Vec<u8>) {
        bytes.push(self.kind);
        bytes.extend(self.minute.to_le_bytes());
        bytes.extend(self.digest.to_le_bytes());
        bytes.push(self.sealed.len() as u8);
        bytes.extend(self.sealed);
    }
}

/// Stops before a note that is not whole.
pub(super) fn each_note(mut bytes: &[u8]) -> impl Iterator<Item = Note<'_>> {
    std::iter::from_fn(move || {
        let (&[kind, a, b, c, d, digest @ .., length], rest) =
            bytes.split_first_chunk::<HEAD_BYTES>()?;
        let sealed;
        (sealed, bytes) = rest.split_at_checked(length.into())?;
        let (minute, digest) = (u32::from_le_bytes([a, b, c, d]), u64::from_le_bytes(digest));
        Some(Note { kind, minute, digest, sealed })
    })
}

pub(super) fn minute() -> u32 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |since| (since.as_secs() / 60) as u32)
}

pub(super) struct Keys {
    /// Salts the digests.
    pub agent: String,
    /// What the agent's processes can all learn while it runs, and nobody afterwards.
    pub secret: Vec<u8>,
}

impl Keys {
    pub fn digest(&self, value: &str) -> u64 {
        let hash = Sha256::new().chain_update(&self.agent).chain_update([0]).chain_update(value);
        let hash = hash.finalize();
        u64::from_le_bytes(std::array::from_fn(|at| hash[at]))
    }

    /// The key is the secret and the value that the quote is about. Neither is stored.
    pub fn seal(&self, value: &str, quote: &str) -> Vec<u8> {
        if quote.is_empty() {
            return Vec::new();
        }
        let nonce = RandomState::new().hash_one(0).to_le_bytes();
        let plain = [OPENED, &quote.as_bytes()[..quote.floor_char_boundary(LONGEST_QUOTE)]];
        [&nonce[..], &self.crypt(value, &nonce, &plain.concat())].concat()
    }

    pub fn open(&self, value: &str, sealed: &[u8]) -> Option<String> {
        let (nonce, sealed) = sealed.split_at_checked(NONCE_BYTES)?;
        let plain = self.crypt(value, nonce, sealed);
        Some(String::from_utf8_lossy(plain.strip_prefix(OPENED)?).into())
    }

    fn crypt(&self, value: &str, nonce: &[u8], bytes: &[u8]) -> Vec<u8> {
        let key = Sha256::new().chain_update(&self.secret).chain_update(value).chain_update(nonce);
        let stream = (0..=u8::MAX).flat_map(|block| key.clone().chain_update([block]).finalize());
        bytes.iter().zip(stream).map(|(byte, key)| byte ^ key).collect()
    }
}
