//! Which flags of a package runner take a value. A wrong guess would make that value the package.

use super::names::Ecosystem;

pub(super) enum Arity {
    Switch,
    Value,
    /// With it left out, we would scan another package than the command starts.
    ChoosesPackages,
    Unknown,
}

struct Flags {
    choose_packages: &'static str,
    take_a_value: &'static str,
    switches: &'static str,
    /// The switches of one letter, which may be written together.
    letters: &'static str,
}

const OF_NPM: Flags = Flags {
    choose_packages: "--userconfig --globalconfig --call -c --tag",
    take_a_value: "--cache --loglevel --node-options --prefix --workspace -w --script-shell --shell \
        --reporter --allow-build --proxy --https-proxy --cafile --fetch-timeout --fetch-retries",
    switches: "--yes --no --quiet --silent --verbose --offline --prefer-offline --prefer-online \
        --force --bun --ignore-scripts --ignore-existing --legacy-peer-deps --foreground-scripts \
        --workspaces --include-workspace-root",
    letters: "yqsdf",
};

const OF_PYPI: Flags = Flags {
    choose_packages: "--index --extra-index-url --find-links -f --with-editable --with-requirements \
        --constraints --constraint -c --overrides --override --pip-args --resolution \
        --exclude-newer-package --config-file",
    take_a_value: "--python-preference --python-platform --cache-dir --directory --project --env-file \
        --refresh-package --reinstall-package --upgrade-package -P --link-mode --color \
        --index-strategy --fork-strategy --keyring-provider --allow-insecure-host --torch-backend \
        --config-setting -C --config-settings-package --build-constraints -b --no-build-package \
        --no-binary-package --no-build-isolation-package --no-sources-package",
    switches: "--quiet --verbose --isolated --offline --refresh --reinstall --upgrade --native-tls \
        --system-certs --managed-python --compile-bytecode --preview --lfs --system-site-packages \
        --fetch-missing-python",
    letters: "qvnU",
};

pub(super) fn arity(ecosystem: Ecosystem, flag: &str) -> Arity {
    let known = if ecosystem == Ecosystem::Npm { OF_NPM } else { OF_PYPI };
    let is_in = |flags: &str| flags.split_whitespace().any(|it| it == flag);
    // Any switch has a negation. uv's `--no-…-package` flags name the package that they are about.
    let is_negation = flag.starts_with("--no-") && !flag.ends_with("-package");
    let is_letters = flag.len() > 1 && flag[1..].chars().all(|it| known.letters.contains(it));
    if is_in(known.choose_packages) {
        Arity::ChoosesPackages
    } else if is_in(known.take_a_value) {
        Arity::Value
    } else if is_in(known.switches) || is_negation || is_letters {
        Arity::Switch
    } else {
        Arity::Unknown
    }
}
