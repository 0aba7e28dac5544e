//! Tables as people save them, and what is made of their targets.

use std::{fs, io::Write};

use benches::{Decimal, Input, Model, Prediction, Reading};
use faer::{col, mat};
use flate2::{Compression, write::GzEncoder};
use tempfile::tempdir;

const CLEAN: &str = "width,height,kind\n1.5,20,cat\n-2.25,30,dog\n3,40,cat\n0.5,50,dog\n";

/// Reads files called `data` and `test` with this content. An error is its whole message.
pub fn read(
    reading: &Reading,
    train: impl AsRef<[u8]>,
    test: Option<&str>,
) -> Result<Input, String> {
    let folder = tempdir().unwrap();
    let paths = ["data", "test"].map(|name| folder.path().join(name));
    fs::write(&paths[0], train).unwrap();
    fs::write(&paths[1], test.unwrap_or_default()).unwrap();
    reading.read(&paths[0], test.map(|_| &*paths[1])).map_err(|error| format!("{error:#}"))
}

pub fn plain(train: impl AsRef<[u8]>) -> Result<Input, String> {
    read(&Reading::default(), train, None)
}

fn gzip(text: &str) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(text.as_bytes()).unwrap();
    encoder.finish().unwrap()
}

fn each_line(change: impl Fn(usize, &str) -> String) -> String {
    CLEAN.lines().enumerate().map(|(index, line)| change(index, line) + "\n").collect()
}

#[test]
fn every_form_of_a_table_reads_as_that_table() {
    let clean = plain(CLEAN).unwrap().train;
    assert_eq!(clean.matrix().subrows(0, 2), mat![[1.5, 20.0, 1.0], [-2.25, 30.0, 1.0]]);
    assert_eq!(
        (clean.model(), clean.labels().to_owned()),
        (Model::Logistic, col![-1.0, 1.0, -1.0, 1.0])
    );

    let rows = CLEAN.split_once('\n').unwrap().1;
    let texts = [
        rows.into(),
        CLEAN.trim_end().into(),
        CLEAN.replace('\n', "\r\n"),
        CLEAN.replace('\n', "\r"),
        CLEAN.replace('\n', "\n\n,,\n \n"),
        CLEAN.replace(',', "\t"),
        CLEAN.replace(',', ";"),
        CLEAN.replace(',', "|"),
        CLEAN.replace(',', "   "),
        CLEAN.replace(',', " , "),
        CLEAN.replace(',', ";").replace('.', ","),
        rows.replace(',', ";").replace('.', ","),
        CLEAN.replace("1.5", "\"1,5\"").replace("-2.25", "\"-2,25\"").replace("0.5", "\"0,5\""),
        CLEAN.replace("20", "+2.0E1"),
        CLEAN.replacen("dog", "DOG", 1),
        format!("\u{feff}{rows}"),
        rows.replacen("cat", "CAT", 1),
        format!("Pets\n\n{rows}"),
        format!("sep=,\n{CLEAN}"),
        format!("Pets; all of them,,\nRows:,4,\nSaved 12:30\n,,\n{CLEAN}"),
        each_line(|_, line| format!(",{line},,")),
        each_line(|_, line| format!("\"{}\"", line.replace(',', "\", \""))),
        each_line(
            |index, line| if index == 0 { format!(",{line}") } else { format!("{index},{line}") },
        ),
    ];
    for text in texts {
        assert_eq!(plain(&text).map(|it| it.train), Ok(clean.clone()), "{text:?}");
    }
    let utf16 = format!("\u{feff}{CLEAN}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let latin1 = [b"\xdf", CLEAN.as_bytes()].concat();
    for bytes in [gzip(CLEAN), [gzip(&CLEAN[..9]), gzip(&CLEAN[9..])].concat(), utf16, latin1] {
        assert_eq!(plain(bytes).unwrap().train, clean);
    }
}

#[test]
fn faults_and_ambiguities_are_named_with_their_line_and_column() {
    let cases = [
        (CLEAN.replace("30", ""), "data:3: column 2 (\"height\"): the value is missing"),
        (CLEAN.replace("30", "").replace('\n', "\r\n\r\n"), "data:5: column 2"),
        (CLEAN.replace("30", "NaN").replace('\n', "\r"), "data:3: column 2"),
        (CLEAN.replace("-2.25", "#N/A"), "data:3: column 1 (\"width\"): \"#N/A\" is a missing"),
        (CLEAN.replace("40", "tall"), "data:4: column 2 (\"height\"): \"tall\" is not a plain"),
        (CLEAN.replace("50,dog", "50,NA"), "data:5: column 3 (\"kind\"): \"NA\" is a missing"),
        (CLEAN.replace("50,dog", "50"), "data:5: column 3 (\"kind\"): the value is missing"),
        (CLEAN.replace("50,dog", "50,7"), "data:5: column 3 (\"kind\"): the label 7 mixes"),
        (CLEAN.replace("50", "5,0"), "data:5: 4 cells, but the table has 3 columns"),
        (CLEAN.replace("40,cat", "40,\"cat"), "is a quote left open?"),
        (CLEAN.replace("40", "\"1,040\""), "data:4: column 2 (\"height\"): the mark in \"1,040\""),
        (CLEAN.replace("40", "\"4,5\""), "data:2: column 1 (\"width\"): the mark in \"1.5\""),
        (CLEAN.replace("width,", ""), "data:1: 2 cells, but the rows below have 3"),
        (CLEAN.replace("height", "2024"), "data:1: this may be a header or a row"),
        (CLEAN.replace("width,height", "400,410"), "data:1: this may be a header or a row"),
        (CLEAN.replace("dog", "cat"), "is always \"cat\""),
        ("0,1,2\n5,6,0\n7,8,1".into(), "data:1: this may be a header or a row"),
        ("?,6,0\n7,8,1".into(), "data:1: column 1: \"?\" is a missing"),
        ("x,price\n1,$5\n2,$6\n3,$7".into(), "3 different words in 3 rows"),
        ("x\n1\n2".into(), "one column"),
        ("x,y\n".into(), "no samples"),
        (String::new(), "no samples"),
        ("PK\u{3}\u{4}\0\0".into(), "not UTF-8 text"),
    ];
    for (text, expected) in cases {
        let error = plain(&text).unwrap_err();
        assert!(error.contains(expected), "{text:?}: {error}");
    }
    assert!(plain(b"x,y\n1,\xe9\n2,\xe8").unwrap_err().contains("data:2: column 2 (\"y\")"));
    assert!(plain(&gzip(CLEAN)[..30]).unwrap_err().starts_with("cannot read"));
}

#[test]
fn a_mark_that_may_set_off_thousands_needs_the_flag() {
    for (decimal, mark) in [(Decimal::Point, '.'), (Decimal::Comma, ',')] {
        let text = format!("x;y\n1{mark}250;0\n980;1");
        assert!(plain(&text).unwrap_err().contains("data:2: column 1 (\"x\"): the mark in"));
        let reading = Reading { decimal: Some(decimal), ..Reading::default() };
        assert_eq!(read(&reading, text, None).unwrap().train.matrix()[(0, 0)], 1.25);
    }
}

#[test]
fn columns_are_chosen_by_name_or_number() {
    let text = "Name,Body mass,1,tame,tame\nRex,7.5,3,True,1\nTom,4.5,2,FALSE,1\nBo,1.5,1,true,0";
    let choose = |target: &str, header| {
        let reading = Reading {
            target: Some(target.into()),
            ignore: vec!["name".into(), "5".into()],
            header,
            ..Reading::default()
        };
        read(&reading, text, None).map(|it| it.train)
    };
    for target in ["Body mass", "body_mass", "2"] {
        let data = choose(target, Some(true)).unwrap();
        assert_eq!(data.labels(), col![7.5, 4.5, 1.5]);
        assert_eq!(data.matrix().subrows(0, 2), mat![[3.0, 1.0, 1.0], [2.0, 0.0, 1.0]]);
    }
    assert_eq!(choose("1", Some(true)).unwrap().labels(), col![3.0, 2.0, 1.0]);
    assert!(choose("tame", Some(true)).unwrap_err().contains("columns 4 and 5"));
    assert!(choose("age", Some(true)).unwrap_err().contains("it has \"Name\", \"Body mass\""));
    assert!(choose("2", Some(false)).unwrap_err().contains("give a number from 1 to 5"));
}

#[test]
fn a_test_table_takes_the_columns_and_classes_of_the_training_table() {
    let test = |text| read(&Reading::default(), CLEAN, Some(text)).map(|it| it.test.unwrap());
    for text in ["7,8,Dog", "KIND;note;Height;width\ndog;old;8;7"] {
        let data = test(text).unwrap();
        assert_eq!((data.matrix().to_owned(), data.labels()[0]), (mat![[7.0, 8.0, 1.0]], 1.0));
    }
    for (text, expected) in [
        ("7,8,eel", "test:1: column 3: the label \"eel\" is none of"),
        ("7,dog", "test has 2 columns"),
        ("width,depth,kind\n7,8,dog", "no single match for column 2 (\"height\")"),
        ("1 1:7 2:8", "is LIBSVM text"),
    ] {
        assert!(test(text).unwrap_err().contains(expected), "{:?}", test(text));
    }
}

#[test]
fn the_summary_says_what_a_numeric_target_was_taken_for_and_a_flag_overrules_it() {
    let fit = |distinct: usize, step: f64, task| {
        let rows =
            (0..4 * distinct).map(|row| format!("{row},{}\n", (row % distinct) as f64 * step));
        read(&Reading { task, ..Reading::default() }, rows.collect::<String>(), None)
    };
    let (classes, values) = (Some(Prediction::Classification), Some(Prediction::Regression));
    for (distinct, step, task, model, outputs, words) in [
        (2, 0.5, None, Model::Logistic, 1, "2 classes, 0 ×4, 0.5 ×4"),
        (30, 1.0, None, Model::Softmax, 30, "say `--task regression`"),
        (31, 1.0, None, Model::LeastSquares, 1, "31 values from 0 to 30"),
        (3, 0.5, None, Model::LeastSquares, 1, "say `--task classification`"),
        (3, 0.5, classes, Model::Softmax, 3, "Softmax regression on column 2"),
        (2, 1.0, values, Model::LeastSquares, 1, "Least squares on column 2"),
    ] {
        let Input { train, summary, .. } = fit(distinct, step, task).unwrap();
        assert_eq!((train.model(), train.outputs()), (model, outputs));
        assert!(summary.contains(words), "{summary}");
    }
    assert!(fit(1001, 1.0, classes).unwrap_err().contains("the most is 1000"));
    let error = read(&Reading { task: values, ..Reading::default() }, CLEAN, None).unwrap_err();
    assert!(error.contains("data:2: column 3 (\"kind\"): \"cat\" is not a number"));
}

/// Elsewhere a file of this length may take up its whole size.
#[cfg(target_os = "linux")]
#[test]
fn a_file_past_the_limit_is_refused_unread() {
    let file = tempfile::NamedTempFile::new().unwrap();
    file.as_file().set_len(1 << 40).unwrap();
    let error = Reading::default().read(file.path(), None).unwrap_err();
    assert!(format!("{error:#}").contains("an eighth of the free memory"));
}
