//! Benchmark tasks, their images, and the VM. `.ci/checks/tasks.sh` provides what these need:
//! buildah, a static busybox, docker-registry, QEMU and a kernel.
#![cfg(target_os = "linux")]

mod bench;
#[allow(dead_code, reason = "the scan's tests use the rest")]
#[path = "../scan/run.rs"]
mod desk;
mod images;
mod inside;
#[allow(dead_code, reason = "the run's tests use the rest")]
#[path = "../run/recorded.rs"]
mod recorded;
mod registry;
mod scoring;
mod servers;
mod vm;
