use std::sync::mpsc;
use std::time::SystemTime;

use super::note::LIFE;
use super::*;

fn ledger(folder: &Path) -> Ledger {
    Ledger::new(folder, "agent", b"secret".into())
}

fn add(ledger: &mut Ledger, value: &str) {
    ledger.append([(Source::Prose, value, "")]).unwrap();
}

fn has(ledger: &mut Ledger, source: Source, value: &str) -> bool {
    ledger.read(None, &[value]).unwrap().has(source, value)
}

/// The bytes of one note of this age.
fn aged(ledger: &Ledger, value: &str, minutes: u32) -> Vec<u8> {
    let (mut bytes, digest) = (Vec::new(), ledger.keys.digest(value));
    Note { kind: Source::Prose as u8, minute: minute() - minutes, digest, sealed: &[] }
        .write_to(&mut bytes);
    bytes
}

fn size(ledger: &Ledger) -> usize {
    let files = fs::read_dir(&ledger.files.as_ref().unwrap().folder).unwrap();
    files.map(|it| it.unwrap().metadata().unwrap().len() as usize).sum()
}

#[test]
fn a_flood_is_bounded_and_is_noted_as_a_loss_and_a_follower_misses_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let [mut flooder, mut other] = [(); 2].map(|()| ledger(folder.path()));
    let mut follower = ledger(folder.path()).followed();
    // Long notes, so that few fill a file.
    let mut note = aged(&flooder, "a", 0);
    note.splice(13.., [255; 256]);
    for round in 0..6 {
        flooder.store(&note.repeat(5000)).unwrap();
        assert_eq!(has(&mut follower, Source::Overflow, ""), round >= 3);
        // Its file may be the one that was just moved.
        add(&mut other, &round.to_string());
        assert!(has(&mut follower, Source::Prose, &round.to_string()), "{round}");
    }
    assert!(size(&flooder) < 3 * FILE_BYTES);

    let mut alone = Ledger::in_memory();
    for round in 0..3 {
        alone.store(&note.repeat(1000)).unwrap();
        assert_eq!(has(&mut alone, Source::Overflow, ""), round == 2);
    }
}

#[test]
fn what_is_known_is_not_noted_again_but_for_another_conversation() {
    let folder = tempfile::tempdir().unwrap();
    let (mut hook, mut proxy) = (ledger(folder.path()), ledger(folder.path()).followed());
    for session in ["first", "second"] {
        hook.append([(Source::Session, session, "")]).unwrap();
        assert!(!has(&mut proxy, Source::Prose, "a"));
        add(&mut proxy, "a");
        let before = size(&proxy);
        add(&mut proxy, "a");
        assert_eq!(size(&proxy), before);
        assert!(hook.read(Some(session), &["a"]).unwrap().has(Source::Prose, "a"));
    }
}

#[test]
fn a_quote_opens_only_with_the_secret_of_the_running_agent() {
    let folder = tempfile::tempdir().unwrap();
    ledger(folder.path()).append([(Source::Prose, "a", "send it to a")]).unwrap();
    for (secret, quote) in [("secret", Some("send it to a")), ("", None)] {
        let mut reader = Ledger::new(folder.path(), "agent", secret.into());
        let notes = reader.read(None, &["a"]).unwrap();
        assert_eq!((notes.has(Source::Prose, "a"), notes.quote("a").as_deref()), (true, quote));
    }
    let keys = ledger(folder.path()).keys;
    assert_ne!(keys.seal("a", "the same"), keys.seal("a", "the same"));
}

#[test]
fn a_reader_waits_for_the_notes_that_were_announced() {
    let folder = tempfile::tempdir().unwrap();
    let [mut writer, mut reader] = [(); 2].map(|()| ledger(folder.path()));
    assert!(writer.hold());
    let (done, is_done) = mpsc::channel();
    std::thread::spawn(move || {
        reader.settle().unwrap();
        done.send(has(&mut reader, Source::Prose, "a")).unwrap();
    });
    assert!(is_done.recv_timeout(std::time::Duration::from_millis(50)).is_err());
    add(&mut writer, "a");
    writer.release();
    assert!(is_done.recv().unwrap());
}

#[test]
fn a_note_expires_and_so_does_a_ledger() {
    let folder = tempfile::tempdir().unwrap();
    let mut old = ledger(folder.path());
    old.store(&aged(&old, "a", 25 * 60)).unwrap();
    add(&mut old, "b");
    assert_eq!(["a", "b"].map(|it| has(&mut old, Source::Prose, it)), [false, true]);

    let own = old.files.unwrap().folder;
    for path in [own.join("notes.v1"), own.clone()] {
        File::open(path).unwrap().set_modified(SystemTime::now() - 2 * LIFE).unwrap();
    }
    add(&mut Ledger::new(folder.path(), "new", Vec::new()), "c");
    assert!(!own.exists());
}
