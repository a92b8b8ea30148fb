//! What the program needs before it is compiled.

mod cpp_library;
mod engine_source;

fn main() -> std::io::Result<()> {
    cpp_library::link();
    engine_source::list()
}
