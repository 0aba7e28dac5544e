//! Finding the classes and their image files in a folder, as people really lay one out.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use walkdir::WalkDir;

use super::decode::is_image;

/// What operating systems leave in folders, besides names that start with a dot.
const CLUTTER: [&str; 4] = ["__MACOSX", "Thumbs.db", "desktop.ini", "@eaDir"];

/// What people call the parts of a data set that is split already.
const SPLIT_NAMES: [&str; 7] =
    ["train", "training", "test", "testing", "val", "valid", "validation"];

/// The image files of each class.
#[derive(Debug, Default)]
pub struct Listing {
    /// Files by class name.
    pub classes: BTreeMap<String, Vec<PathBuf>>,
    /// Files that are not images, or are in no class folder.
    pub skipped: Vec<PathBuf>,
}

/// Lists `root`, which holds one folder for each class. If `named` has any, those are the classes.
pub fn list_classes(root: &Path, named: &[String]) -> Result<Listing> {
    let top = Folder::read(root)?.entered()?;
    let root = &top.path.clone();
    let mut folders = BTreeMap::new();
    for (name, path) in top.folders.iter().filter(|(it, _)| named.is_empty() || named.contains(it))
    {
        folders.insert(name, (path, Folder::read(path)?.entered()?));
    }
    if let Some(name) = named.iter().find(|name| !folders.contains_key(name)) {
        bail!("{} has no folder {name:?}", root.display());
    }

    // Kaggle's archive holds the class folders a second time, inside a sibling.
    let (copies, classes): (Vec<_>, Vec<_>) = folders.iter().partition(|(name, (_, folder))| {
        let is_sibling = |inner: &String| inner != **name && folders.contains_key(inner);
        named.is_empty() && folder.holds_folders && folder.folders.keys().all(is_sibling)
    });
    ensure!(
        classes.len() > 1,
        "{} must hold one folder of images for each class, and at least two; it has {}",
        root.display(),
        classes.len()
    );
    if named.is_empty() {
        refuse_two_levels(root, classes.iter().map(|(name, (_, folder))| (**name, folder)))?;
    }

    let mut listing = Listing { skipped: top.files.clone(), classes: BTreeMap::new() };
    listing.skipped.extend(copies.iter().flat_map(|(_, (_, copy))| copy.files.clone()));
    for (&name, (folder, _)) in classes {
        let files = find_images(folder, &mut listing.skipped)?;
        for copy in copies.iter().filter_map(|(_, (_, copy))| copy.folders.get(name)) {
            for file in find_images(copy, &mut listing.skipped)? {
                ensure!(
                    same_bytes(&file, &folder.join(file.strip_prefix(copy)?)),
                    "{} lies in a second folder of the class {name:?}, and is not in the first; move it \
                     there, or name the classes with --classes to leave that folder out",
                    file.display()
                );
            }
        }
        ensure!(
            !files.is_empty(),
            "the class folder {} holds no image; --classes names the folders to use",
            folder.display()
        );
        listing.classes.insert(name.clone(), files);
    }
    Ok(listing)
}

/// The image files at any depth under `folder`, sorted. Other files are added to `skipped`.
pub fn find_images(folder: &Path, skipped: &mut Vec<PathBuf>) -> Result<Vec<PathBuf>> {
    let mut images = Vec::new();
    for entry in walk(folder, usize::MAX) {
        let path = entry?;
        if path.is_file() {
            if is_image(&path)? { &mut images } else { &mut *skipped }.push(path);
        }
    }
    Ok(images)
}

/// `train/cat, test/cat, …` and `cat/train, cat/test, …` look alike, and either level may hold the
/// classes.
fn refuse_two_levels<'a>(
    root: &Path,
    folders: impl Iterator<Item = (&'a String, &'a Folder)>,
) -> Result<()> {
    let (mut seen, mut splits) = (BTreeSet::new(), Vec::new());
    for (name, inner) in folders {
        let own = name.to_lowercase();
        let is_split =
            own.split(|it: char| !it.is_alphabetic()).any(|it| SPLIT_NAMES.contains(&it));
        splits.extend(is_split.then_some(own));
        let names: Vec<_> = inner.folders.keys().collect();
        if inner.holds_folders && names.len() > 1 && (is_split || !seen.insert(names.clone())) {
            bail!(
                "it is unclear which folders under {} are the classes, since {} holds the \
                 subfolders {names:?}; if those are the classes, pass one such folder as --data, \
                 and otherwise name the classes with --classes",
                root.display(),
                inner.path.display()
            );
        }
    }
    ensure!(
        splits.len() < 2,
        "the folders {splits:?} under {} look like parts of a split, not classes; make one folder \
         for each class, or confirm these with --classes",
        root.display()
    );
    Ok(())
}

/// What lies directly in one folder.
#[derive(Default)]
struct Folder {
    path: PathBuf,
    folders: BTreeMap<String, PathBuf>,
    /// All else, with what lay in the folders that only wrapped this one.
    files: Vec<PathBuf>,
    /// Whether its content is in subfolders. It may have stray images, fewer than they hold.
    holds_folders: bool,
}

impl Folder {
    fn read(path: &Path) -> Result<Self> {
        ensure!(path.is_dir(), "{} is not a folder", path.display());
        let (mut folder, mut images) = (Self { path: path.into(), ..Self::default() }, 0);
        for entry in walk(path, 1) {
            let path = entry?;
            if path.is_dir() {
                let name = path.file_name().and_then(OsStr::to_str);
                let name = name.with_context(|| format!("{path:?} is not named in UTF-8"))?;
                folder.folders.insert(name.to_owned(), path);
            } else {
                images += usize::from(path.is_file() && is_image(&path)?);
                folder.files.push(path);
            }
        }
        folder.holds_folders = !folder.folders.is_empty()
            && (images == 0 || find_images(path, &mut Vec::new())?.len() > 2 * images);
        Ok(folder)
    }

    /// The innermost of any folders that only wrap a folder of folders, as archives do.
    fn entered(self) -> Result<Self> {
        if let ([only], true) = (&Vec::from_iter(self.folders.values())[..], self.holds_folders) {
            let inner = Self::read(only)?;
            if inner.holds_folders {
                return Self { files: [self.files, inner.files].concat(), ..inner }.entered();
            }
        }
        Ok(self)
    }
}

fn walk(folder: &Path, depth: usize) -> impl Iterator<Item = Result<PathBuf>> {
    let is_clutter = |name: &OsStr| {
        name.as_encoded_bytes().starts_with(b".")
            || CLUTTER.iter().any(|clutter| name.eq_ignore_ascii_case(clutter))
    };
    let walk = WalkDir::new(folder).min_depth(1).max_depth(depth).follow_links(true);
    walk.sort_by_file_name()
        .into_iter()
        .filter_entry(move |entry| !is_clutter(entry.file_name()))
        .map(|entry| Ok(entry?.into_path()))
}

fn same_bytes(first: &Path, second: &Path) -> bool {
    matches!((fs::read(first), fs::read(second)), (Ok(first), Ok(second)) if first == second)
}
