//! The manual's page on the public API names every export.

const PAGE: &str = include_str!("../../../../docs/api.md");
const ROOTS: [(&str, &str); 3] = [
    ("burn-curvature", include_str!("../../../../crates/burn-curvature/src/lib.rs")),
    ("burn-nystrom", include_str!("../../../../crates/burn-nystrom/src/lib.rs")),
    ("burn-nystrom-kernel", include_str!("../../../../crates/burn-nystrom-kernel/src/lib.rs")),
];

#[test]
fn each_export_stands_under_its_crate() {
    for (name, root) in ROOTS {
        let section = PAGE.split("## ").find(|it| it.starts_with(&format!("`{name}`"))).unwrap();
        let lists = root.split("pub use ").skip(1).filter_map(|rest| rest.split(';').next());
        let items = lists.flat_map(|list| list.rsplit("::").next().unwrap().split(['{', ',', '}']));
        let items = items.filter_map(|item| item.split(" as ").last());
        let items: Vec<_> =
            items.map(str::trim).filter(|it| !["", "Error", "Result"].contains(it)).collect();
        assert!(items.len() > 10, "{name} exports only {items:?}");
        for item in items {
            assert!(section.contains(&format!("`{item}`")), "{name} exports `{item}`");
        }
    }
}
