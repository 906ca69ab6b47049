//! Installs pinned conda-forge builds of the control plane and other programs into the user's cache.

use std::env;
use std::fs::{self, File};
use std::io::{Cursor, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use ring::digest::{SHA256, digest};
use ureq::tls::{RootCerts, TlsConfig};

const CHANNEL: &str = "https://conda.anaconda.org/conda-forge/linux-64";
/// Names the cache folder; change it with the packages.
const RELEASE: &str = "kubernetes-1.34.3-etcd-3.4.16";
const MAX_PACKAGE_BYTES: u64 = 256 << 20;

struct Package {
    file: &'static str,
    sha256: &'static str,
    /// They are statically linked, so the package's own dependencies are not needed.
    programs: &'static [&'static str],
}

const PACKAGES: [Package; 3] = [
    Package {
        file: "etcd-3.4.16-ha8f183a_0.tar.bz2",
        sha256: "0ecaf7feef2caa0eb0d9f7fb5054c40a54d269167020ec870f8697617361e8a4",
        programs: &["etcd"],
    },
    Package {
        file: "kubernetes-server-1.34.3-h6950dcc_0.conda",
        sha256: "631a0431adb3dde7c9599b4dc0f8b8b2c53d2c7bb3b1dc558f66adef0024c907",
        programs: &["kube-apiserver", "kube-controller-manager", "kube-scheduler"],
    },
    Package {
        file: "kubernetes-client-1.34.3-h6950dcc_0.conda",
        sha256: "1d64241b9bc5bd6513094543b98e19ce80918b9df392cee6e001aebaafadcc8e",
        programs: &["kubectl"],
    },
];

/// Installed only when a test asks for one of their programs.
const TOOLS: [Package; 2] = [
    Package {
        file: "prometheus-2.34.0-ha8f183a_0.tar.bz2",
        sha256: "8fa3d0b91d722c2e98ce9f74f497f9e5a7134f60cd9454766a84bd887b948954",
        programs: &["prometheus"],
    },
    Package {
        file: "kubernetes-helm-4.2.0-h519d9b9_0.conda",
        sha256: "3ffe57d53a8e727ac8c896efad0c2cd334bda2aa9d79332a0b63beccbbff693b",
        programs: &["helm"],
    },
];

/// The folder that holds the control plane's programs: `KUBEBUILDER_ASSETS`, else the cache, filled
/// on first use.
pub fn ensure_installed() -> Result<PathBuf> {
    install(&PACKAGES)
}

/// The path of `prometheus` or `helm`, from the same folder.
pub fn program(name: &str) -> Result<PathBuf> {
    let package = TOOLS.iter().find(|package| package.programs.contains(&name));
    let package = package.with_context(|| format!("no pinned package has {name}"))?;
    Ok(install(std::slice::from_ref(package))?.join(name))
}

fn install(packages: &[Package]) -> Result<PathBuf> {
    if let Some(folder) = env::var_os("KUBEBUILDER_ASSETS").filter(|folder| !folder.is_empty()) {
        let folder = PathBuf::from(folder);
        let missing: Vec<_> =
            packages.iter().flat_map(|package| package.missing_from(&folder)).collect();
        ensure!(
            missing.is_empty(),
            "KUBEBUILDER_ASSETS ({}) lacks {}",
            folder.display(),
            missing.join(", ")
        );
        return Ok(folder);
    }
    let (os, arch) = (env::consts::OS, env::consts::ARCH);
    ensure!(
        (os, arch) == ("linux", "x86_64"),
        "the pinned programs are built for linux x86_64, not {os} {arch}; \
         set KUBEBUILDER_ASSETS to a folder with {}",
        Vec::from_iter(packages.iter().map(|package| package.programs.join(", "))).join(", ")
    );

    let folder = dirs::cache_dir()
        .context("no cache folder: set XDG_CACHE_HOME")?
        .join("windlass")
        .join(RELEASE);
    fs::create_dir_all(&folder).with_context(|| format!("creating {}", folder.display()))?;
    let lock = File::create(folder.join(".lock"))?;
    lock.lock()?;
    for package in packages.iter().filter(|package| package.missing_from(&folder).next().is_some())
    {
        let url = format!("{CHANNEL}/{}", package.file);
        eprintln!("Installing {url} into {}", folder.display());
        download(&url).and_then(|archive| package.unpack(&archive, &folder)).with_context(
            || format!("installing {url} (to use your own programs, set KUBEBUILDER_ASSETS)"),
        )?;
    }
    Ok(folder)
}

/// Uses the system's certificate store and the usual proxy variables.
fn download(url: &str) -> Result<Vec<u8>> {
    #[allow(
        deprecated,
        reason = "kube already builds ring, and the pinned digest is what vouches for the download"
    )]
    let provider = rustls::crypto::ring::default_provider();
    let tls = TlsConfig::builder()
        .root_certs(RootCerts::PlatformVerifier)
        .unversioned_rustls_crypto_provider(Arc::new(provider))
        .build();
    let agent = ureq::Agent::config_builder()
        .tls_config(tls)
        .timeout_connect(Some(Duration::from_secs(30)))
        .timeout_global(Some(Duration::from_secs(1200)))
        .build()
        .new_agent();
    Ok(agent.get(url).call()?.body_mut().with_config().limit(MAX_PACKAGE_BYTES).read_to_vec()?)
}

impl Package {
    fn missing_from(&self, folder: &Path) -> impl Iterator<Item = &'static str> {
        self.programs.iter().copied().filter(|program| !folder.join(program).is_file())
    }

    fn unpack(&self, archive: &[u8], folder: &Path) -> Result<()> {
        let found = hex::encode(digest(&SHA256, archive));
        ensure!(found == self.sha256, "its sha256 is {found}, not the pinned {}", self.sha256);
        match self.file.strip_suffix(".conda") {
            Some(stem) => {
                let mut zip = zip::ZipArchive::new(Cursor::new(archive))?;
                let payload = zip.by_name(&format!("pkg-{stem}.tar.zst"))?;
                self.extract(ruzstd::decoding::StreamingDecoder::new(payload)?, folder)
            }
            None => self.extract(bzip2::read::BzDecoder::new(archive), folder),
        }
    }

    /// Each program is renamed into place, so one that exists is whole.
    fn extract(&self, tarball: impl Read, folder: &Path) -> Result<()> {
        let partial = folder.join(".partial");
        for entry in tar::Archive::new(tarball).entries()? {
            let mut entry = entry?;
            let path = entry.path()?.into_owned();
            if let Some(program) =
                self.programs.iter().find(|program| path == Path::new("bin").join(program))
            {
                entry.unpack(&partial)?;
                fs::rename(&partial, folder.join(program))?;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_download_with_another_digest_is_not_unpacked() {
        let folder = tempfile::tempdir().unwrap();
        let error =
            PACKAGES[0].unpack(b"<html>Sign in to continue</html>", folder.path()).unwrap_err();
        assert!(error.to_string().contains("not the pinned"), "{error}");
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 0);
    }
}
