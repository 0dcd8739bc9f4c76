//! Finds the files under a path that the user named. Each folder is read in order of name.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::{fs, io};

use crate::vocabulary::{Error, ErrorCode, Result};

pub const SKILL_FILE: &str = "SKILL.md";

pub struct Candidate {
    pub path: PathBuf,
    /// False for Markdown that merely lies in a skills folder, and may be a README.
    pub must_be_skill: bool,
}

pub fn templates(named: &Path) -> Result<Vec<PathBuf>> {
    let find = || {
        let root = root(named)?;
        Ok(if root.is_dir() {
            children(&root)?.into_iter().filter(|path| is_markdown(path)).collect()
        } else {
            vec![root]
        })
    };
    find().map_err(|fault| unreadable("promptsDir", named, fault))
}

/// A folder inside that cannot be read is one of the `problems`.
pub fn skills(named: &Path, problems: &mut Vec<Error>) -> Result<Vec<Candidate>> {
    let fail = |path: &Path, fault| unreadable("skillsDir", path, fault);
    let root = root(named).map_err(|fault| fail(named, fault))?;
    if !root.is_dir() {
        return Ok(vec![Candidate { path: root, must_be_skill: true }]);
    }
    // A link to a folder above would lead to everything beside the named one.
    let real_root = root.canonicalize().map_err(|fault| fail(named, fault))?;
    let mut seen: HashSet<PathBuf> = real_root.ancestors().skip(1).map(PathBuf::from).collect();
    let (mut found, mut pending) = (Vec::new(), vec![root.clone()]);
    while let Some(folder) = pending.pop() {
        let unseen = |real| if seen.insert(real) { children(&folder) } else { Ok(Vec::new()) };
        let children = match folder.canonicalize().and_then(unseen) {
            Ok(children) => children,
            Err(fault) if folder == root => return Err(fail(&folder, fault)),
            Err(fault) => {
                problems.push(fail(&folder, fault));
                continue;
            }
        };
        if let Some(path) = children.iter().find(|path| path.ends_with(SKILL_FILE) && is_markdown(path)) {
            found.push(Candidate { path: path.clone(), must_be_skill: true });
            continue;
        }
        if folder == root {
            let loose = children.iter().filter(|path| is_markdown(path));
            found.extend(loose.map(|path| Candidate { path: path.clone(), must_be_skill: false }));
        }
        pending.extend(children.into_iter().rev().filter(|path| path.is_dir() && !path.ends_with("node_modules")));
    }
    Ok(found)
}

fn root(named: &Path) -> io::Result<PathBuf> {
    let kind = named.metadata()?;
    if !kind.is_dir() && !kind.is_file() {
        return Err(io::Error::other("it is neither a folder nor a regular file"));
    }
    std::path::absolute(named)
}

/// Leaves out hidden names, under which editors and archivers keep files of their own.
fn children(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut paths = Vec::new();
    for child in fs::read_dir(folder)? {
        let child = child?;
        if !child.file_name().as_encoded_bytes().starts_with(b".") {
            paths.push(child.path());
        }
    }
    paths.sort();
    Ok(paths)
}

/// A link that leads nowhere counts, so that it is reported.
fn is_markdown(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("md")) && (path.is_file() || !path.exists())
}

fn unreadable(option: &str, path: &Path, fault: io::Error) -> Error {
    Error::new(ErrorCode::InvalidOptions, format!("{option}: cannot read {}: {fault}", path.display()))
}
