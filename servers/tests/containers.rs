//! What a `docker run` command says.

use std::path::{Path, PathBuf};

use agentsan_servers::made_up::fitting;
use agentsan_servers::source::Container;

fn read(line: &str) -> Result<Container, String> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR"));
    Container::from_command(&shlex::split(line).unwrap(), folder).unwrap()
}

#[test]
fn a_command_gives_its_image_variables_and_roots() {
    let container = read(
        r"podman container run -it --rm --name x -ie A=1 -eB --env=C_TOKEN -p 80:80 -w /app
          -v 'C:\me:/data/a:ro' --mount type=bind,src=/me,dst=/data/b -v ./Cargo.toml:/settings
          --mount type=tmpfs,dst=/scratch localhost:5000/a/b:1 /data -v",
    )
    .unwrap();
    assert_eq!(container.label(), "oci:localhost:5000/a/b");
    assert_eq!(container.roots(), ["/data", "/data/a", "/data/b"].map(PathBuf::from));
    let outside = [("B", "2"), ("PATH", "/opt")].map(|(name, it)| (name.into(), it.into()));
    let values = Vec::from_iter(container.variables(&outside.into()).into_values());
    assert_eq!(values, ["1", "2", &fitting("C_TOKEN", "", "")]);
    assert_eq!(
        container.to_command().join(" "),
        "docker run -i --rm --workdir=/app localhost:5000/a/b:1 /data -v"
    );
}

#[test]
fn a_wrong_command_is_refused_with_its_cause() {
    for (line, cause) in [
        ("docker run -i", "names no image"),
        ("docker run -e", "`-e` needs a value"),
        ("docker run -v a:b image", "no absolute path"),
        ("docker run ../image", "not an image's name"),
        ("docker run image@latest", "not an image's name"),
    ] {
        assert!(read(line).unwrap_err().contains(cause), "{line}");
    }
}
