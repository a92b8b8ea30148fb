//! Benchmark tasks, their images, and the VM. `.ci/checks/tasks.sh` provides what these need:
//! buildah, a static busybox, docker-registry, QEMU and a kernel.
#![cfg(target_os = "linux")]

mod images;
mod inside;
mod registry;
mod scoring;
mod servers;
mod vm;
