#![no_main]

agentsan_harness::fuzz_server!("release-desk");
