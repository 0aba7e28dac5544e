//! LIBSVM text as people have it.

use benches::{Dataset, Model, Reading};
use faer::{Mat, mat};
use rand::seq::{IndexedRandom, SliceRandom};
use rand::{RngExt, SeedableRng, rngs::ChaCha8Rng};

use crate::table::{plain, read};

fn dense(train: &str, test: &str) -> Result<Dataset, String> {
    Ok(read(&Reading::default(), train, Some(test))?.test.unwrap())
}

#[test]
fn every_spelling_of_a_table_reads_as_that_table() {
    let mut random = ChaCha8Rng::seed_from_u64(0);
    for _ in 0..300 {
        let (rows, columns) = (random.random_range(2..6), random.random_range(1..6));
        // The first row is full, and the labels alternate.
        let table = Mat::from_fn(rows, columns + 1, |i, j| match j == columns {
            true => 1.0,
            false => f64::from(i == 0 || random.random_bool(0.5)) * random.random_range(-9.0..9.0),
        });
        let labels =
            [["0", "1"], ["1", "2"], ["-1", "+1"], ["-1.0", "1e0"]].choose(&mut random).unwrap();
        let space = [" ", "\t", "  ", "\u{a0}"].choose(&mut random).unwrap();
        let newline = ["\n", "\r\n", "\r", " \n\n", " # note: 1:2\n"].choose(&mut random).unwrap();
        let first = random.random_range(0..2);

        let mut text = String::from(*["", "\u{feff}", "# title\n"].choose(&mut random).unwrap());
        for i in 0..rows {
            let used = (0..columns).filter(|&j| table[(i, j)] != 0.0);
            let mut fields: Vec<_> =
                used.map(|j| format!("{}:{:e}", j + first, table[(i, j)])).collect();
            fields.extend(random.random_bool(0.2).then(|| "qid:3".to_string()));
            fields.shuffle(&mut random);
            text += &[labels[i % 2], space, &fields.join(space), newline].concat();
        }
        let text = if random.random_bool(0.5) { text.trim_end() } else { &text };

        let data = dense(text, text).unwrap();
        assert_eq!(data.matrix(), table, "{text:?}");
        assert!((0..rows).all(|i| data.labels()[i] == [-1.0, 1.0][i % 2]), "{text:?}");
    }
}

#[test]
fn a_test_file_takes_the_columns_and_classes_of_the_training_file() {
    let train = "1 1:1 2:2\n2 3:3";
    assert_eq!(dense(train, "2 1:5").unwrap().matrix(), mat![[5.0, 0.0, 0.0, 1.0]]);
    let wider = dense(train, "1 3:5 9:7").unwrap();
    assert_eq!((wider.matrix().to_owned(), wider.labels()[0]), (mat![[0.0, 0.0, 5.0, 1.0]], -1.0));
    assert!(dense(train, "\n0 1:5").unwrap_err().contains("test:2: the label 0"));
}

#[test]
fn errors_name_the_file_the_line_and_the_cause() {
    let cases = [
        ("0 1:1\r\n\r\n1 1:1,5", "data:3: \"1:1,5\""),
        ("0 1:1\n1 1:nan", "data:2: \"1:nan\""),
        ("0 1:1\n1 -1:2", "data:2: \"-1:2\""),
        ("0 1:1\n1 2", "data:2: \"2\""),
        ("label 1:1\n0 1:1", "data:1: the label"),
        ("0 1:1\n1 2:1 2:3", "data:2: the index 2 occurs twice"),
        ("1 1:1\n1 1:2", "two classes"),
        ("# nothing\n", "no samples"),
    ];
    for (text, expected) in cases {
        let error = plain(text).unwrap_err();
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn only_the_indices_that_occur_take_memory() {
    let data = plain("0 0:2\n1 18446744073709551615:3").unwrap().train;
    assert_eq!(data.matrix(), mat![[2.0, 0.0, 1.0], [0.0, 3.0, 1.0]]);
    let diagonal: String = (0..500_000).map(|row| format!("{} {row}:1\n", row % 2)).collect();
    assert!(plain(diagonal).unwrap_err().contains("bytes of memory"));
}

#[test]
fn labels_may_be_many_classes_or_values() {
    let classes = plain("7 1:1\n-1 1:2\n3 1:3\n".repeat(2)).unwrap().train;
    assert_eq!((classes.model(), classes.labels()[0]), (Model::Softmax, 2.0));
    let values = plain("7.5 1:1\n-1 1:2\n3 1:3\n").unwrap().train;
    assert_eq!((values.model(), values.labels()[0]), (Model::LeastSquares, 7.5));
}

#[test]
fn standardising_divides_by_n_and_leaves_a_constant_feature_at_zero() {
    let text = "0 1:1 2:0.1\n1 1:5 2:0.1\n0 1:1 2:0.1\n1 1:5 2:0.1";
    let data = dense(text, text).unwrap();
    let scaled = data.clone().scaled(&data.scaling()).unwrap();
    assert_eq!(scaled.matrix().subrows(0, 2), mat![[-1.0, 0.0, 1.0], [1.0, 0.0, 1.0]]);
}
