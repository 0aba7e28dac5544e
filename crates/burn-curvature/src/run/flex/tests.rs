//! The loops against Burn's own operations. Each test first checks that the loops are what runs.

use super::buffer::View;
use super::{convolves, multiplies, scatters, sections};
use crate::graph::{Binary, Builder, ConvRole, Op, Real, Source, Stage, Unary, Window};
use crate::raw::{self, Raw};
use crate::run::{Blocks, Machine, Plan, Value};
use burn::backend::Dispatch as B;
use burn::backend::ir::ScalarIr;
use burn::backend::ops::{ConvOptions, FloatTensorOps, ModuleOps};
use burn::tensor::{BoolDType, DType, Device, IndexingUpdateOp, TensorData};

fn machine() -> Machine {
    Machine::new(Device::flex())
}

fn tensor(values: Vec<f64>, shape: &[usize], dtype: DType) -> Raw {
    raw::cast(raw::from_data(TensorData::new(values, shape), &Device::flex()), dtype)
}

/// Small whole numbers, whose sums and products are exact in any order.
fn whole(shape: &[usize]) -> Raw {
    let values =
        (0..raw::elements(shape)).map(|index| ((index * index + index / 7) % 11) as f64 - 5.0);
    tensor(values.collect(), shape, DType::F32)
}

/// Tensors of one shape that lie in memory in every way.
fn layouts(shape: [usize; 3]) -> [Raw; 8] {
    let [a, b, c] = shape;
    [
        whole(&shape),
        raw::permute(whole(&[a, c, b]), &[0, 2, 1]),
        raw::permute(whole(&[b, a, c]), &[1, 0, 2]),
        raw::narrow(whole(&[a + 1, b, c]), 0, 1..a + 1),
        raw::narrow(whole(&[a, b, c + 3]), 2, 2..c + 2),
        B::float_flip(whole(&shape), &[1, 2]),
        raw::expand(whole(&[1, 1, c]), &shape),
        raw::expand(whole(&[a, b, 1]), &shape),
    ]
}

fn read(tensor: Raw) -> Vec<f64> {
    raw::values(tensor).iter().collect()
}

fn deferred(op: &Op, operands: Vec<Value>, shape: &[usize], dtype: DType) -> Value {
    let value = machine().defer(op, operands, shape, dtype);
    assert!(matches!(value, Value::Deferred(_)), "{op:?} is not fused");
    value
}

#[test]
fn operations_are_within_a_few_ulps_of_burns() {
    use Unary::*;
    let sizes = (-3000..2000).map(|step| 1.0037_f64.powi(step));
    let special = [0.0, 1e-42, 1e-310, 1e-20, 1e30, 1e300, f64::INFINITY, f64::NAN];
    let xs: Vec<f64> = sizes.chain(special).flat_map(|x| [x, -x]).collect();
    let (shape, ys) = ([xs.len()], xs.iter().rev().copied().collect::<Vec<_>>());
    for (dtype, ulp, least) in
        [(DType::F32, f32::EPSILON.into(), 3e-45), (DType::F64, f64::EPSILON, 1e-323)]
    {
        let [x, y] = [&xs, &ys].map(|values| tensor(values.clone(), &shape, dtype));
        let mask = B::float_greater_elem(whole(&shape), 0.into(), BoolDType::Native);
        let functions = [Relu, Sign, Abs, Sqrt, Recip, Exp, Tanh, Sigmoid, LogSigmoid];
        let unary =
            functions.into_iter().chain((dtype == DType::F32).then_some(Erf)).map(Op::Unary);
        let unary = unary.chain([Op::Scale(Real(0.3)), Op::Shift(Real(0.3))]);
        let binary = [Binary::Add, Binary::Sub, Binary::Mul, Binary::Div].map(Op::Binary);
        let cases = (unary.map(|op| (op, vec![&x])))
            .chain(binary.into_iter().chain([Op::Gate]).map(|op| (op, vec![&y, &x])))
            .chain([
                (Op::Fill(ScalarIr::Float(2.0)), vec![&x, &mask]),
                (Op::Where, vec![&x, &mask, &y]),
            ]);
        for (op, operands) in cases {
            let operands: Vec<Raw> = operands.into_iter().cloned().collect();
            let want = read(machine().execute(&op, operands.clone(), &shape, dtype));
            let got =
                deferred(&op, operands.into_iter().map(Value::Plain).collect(), &shape, dtype);
            let got = read(machine().settle(got).into_plain());
            for ((got, want), x) in got.into_iter().zip(want).zip(&xs) {
                let close =
                    want.is_finite() && (got - want).abs() <= 3.0 * ulp * want.abs() + least;
                let same = got == want || (got.is_nan() && want.is_nan());
                assert!(close || same, "{op:?} of {x:e} in {dtype:?} is {got:e}, not {want:e}");
            }
        }
    }
}

#[test]
fn formulas_and_their_sums_read_every_layout() {
    let (machine, dtype) = (machine(), DType::F32);
    let (times, minus) = (Op::Binary(Binary::Mul), Op::Binary(Binary::Sub));
    for shape in [[3, 4, 5], [7, 41, 20], [2, 3, 1501], [130, 2, 9], [5, 233, 229], [3, 2, 2500]] {
        for x in layouts(shape) {
            let row = whole(&[1, 1, shape[2]]);
            let formula = || {
                let factors = [x.clone(), row.clone()].map(Value::Plain).into();
                let product = deferred(&times, factors, &shape, dtype);
                deferred(&minus, vec![product, Value::Plain(whole(&shape))], &shape, dtype)
            };
            let want = B::float_sub(B::float_mul(x.clone(), row.clone()), whole(&shape));
            assert_eq!(read(machine.settle(formula()).into_plain()), read(want.clone()));
            for axes in [&[0][..], &[1], &[2], &[0, 1], &[0, 2], &[1, 2], &[0, 1, 2]] {
                let kept = [0, 1, 2].map(|axis| if axes.contains(&axis) { 1 } else { shape[axis] });
                let sum = Op::Sum(axes.to_vec());
                let got = machine.apply(&sum, vec![formula()], &kept, dtype).into_plain();
                assert_eq!(
                    read(got),
                    read(machine.execute(&sum, vec![want.clone()], &kept, dtype))
                );
            }
        }
    }
}

#[test]
fn products_read_every_layout() {
    for [count, rows, terms, columns] in [
        [2, 3, 4, 5],
        [3, 1, 40, 33],
        [3, 35, 42, 1],
        [2, 20, 1, 20],
        [3, 9, 1, 1],
        [2, 1, 1, 9],
        [1, 130, 190, 200],
    ] {
        for left in layouts([count, rows, terms]) {
            let rights = layouts([count, terms, columns]).into_iter();
            for right in rights.chain([whole(&[1, terms, columns])]) {
                assert!(multiplies(&left, &right));
                let got = machine().matmul(left.clone(), right.clone());
                assert_eq!(read(got), read(B::float_matmul(left.clone(), right)));
            }
        }
    }
}

#[test]
fn convolutions_of_large_images() {
    for (input, kernel, stride, padding, dilation) in [
        ([3, 2, 12, 13], [4, 2, 3, 3], [1, 1], [(1, 1), (1, 1)], [1, 1]),
        ([2, 3, 14, 17], [2, 3, 2, 3], [1, 1], [(0, 0), (0, 0)], [1, 2]),
        ([2, 2, 31, 40], [3, 2, 3, 4], [2, 3], [(4, 4), (2, 2)], [2, 1]),
        ([2, 1, 1, 150], [2, 1, 3, 5], [1, 1], [(1, 1), (2, 2)], [1, 1]),
        ([2, 24, 2, 4001], [2, 24, 1, 15], [1, 1], [(0, 0), (7, 7)], [1, 1]),
        ([1, 24, 1, 4001], [2, 24, 1, 15], [1, 2], [(0, 0), (9, 9)], [1, 3]),
        ([3, 32, 35, 30], [8, 32, 3, 3], [1, 1], [(1, 1), (1, 1)], [1, 1]),
    ] {
        let options = ConvOptions { stride, padding, dilation, groups: 1 };
        let window = Window {
            stride: stride.into(),
            padding: padding.into(),
            dilation: dilation.into(),
            groups: 1,
        };
        let (x, weight) = (whole(&input), whole(&kernel));
        let output = B::conv2d(x.clone(), weight.clone(), None, options.clone());
        let (shape, y) = (raw::dims(&output), whole(&raw::dims(&output)));
        assert!(convolves(&x, &weight, &shape));
        let run = |role, a: &Raw, b: &Raw, shape: &[usize]| {
            read(machine().conv(role, &window, a.clone(), b.clone(), shape))
        };
        assert_eq!(run(ConvRole::Output, &x, &weight, &shape), read(output));
        let want = B::conv2d_x_backward(x.clone(), weight.clone(), y.clone(), options.clone());
        assert_eq!(run(ConvRole::Input, &y, &weight, &input), read(want));
        let want = B::conv2d_weight_backward(x.clone(), weight, y.clone(), options);
        assert_eq!(run(ConvRole::Weight, &x, &y, &kernel), read(want));
    }
}

#[test]
fn a_stack_is_scattered_as_each_of_its_directions_is() {
    let (op, dtype) = (Op::Scatter(1, IndexingUpdateOp::Add), DType::F32);
    let (target, indices) = (whole(&[4, 6]), raw::cast(B::float_abs(whole(&[4, 5])), DType::I32));
    for stack in layouts([3, 4, 5]) {
        assert!(scatters(&target, &stack));
        let one = |index| {
            let values = raw::reshape(raw::narrow(stack.clone(), 0, index..index + 1), &[4, 5]);
            read(machine().execute(
                &op,
                vec![target.clone(), indices.clone(), values],
                &[4, 6],
                dtype,
            ))
        };
        let want: Vec<f64> = (0..3).flat_map(one).collect();
        let operands =
            vec![Value::Plain(target.clone()), Value::Plain(indices.clone()), Value::Stack(stack)];
        assert_eq!(read(machine().apply(&op, operands, &[4, 6], dtype).into_stack()), want);
    }
}

#[test]
fn sections_are_those_that_burn_selects() {
    let (shape, picks) = ([37, 5, 6], [4, 0, 4, 2]);
    let values = raw::narrow(whole(&[38, 5, 6]), 0, 1..38);
    for axis in 0..3 {
        let got = sections(&values, axis, &picks, &machine()).expect("it is contiguous");
        assert_eq!(raw::dims(&got), [vec![4], raw::resized(&shape, axis, 1)].concat());
        let want = picks.map(|pick| read(raw::narrow(values.clone(), axis, pick..pick + 1)));
        assert_eq!(read(got), want.concat());
    }
}

#[test]
fn spent_buffers_are_used_again() {
    let address = |tensor: &Raw| View::new(tensor).buffer::<f32>().as_ptr();
    let add = |x, y| {
        let terms = vec![Value::Plain(x), Value::Plain(y)];
        machine().apply(&Op::Binary(Binary::Add), terms, &[999], DType::F32).into_plain()
    };
    let (x, y) = (whole(&[999]), whole(&[999]));
    let (first, second) = (address(&x), address(&y));
    let sum = add(x, y);
    assert_eq!(address(&sum), first);
    // Had the second buffer been freed, this would take its place.
    let other = whole(&[999]);
    assert_ne!(address(&other), second);
    assert_eq!(address(&add(sum.clone(), other.clone())), second);
    assert_eq!(read(sum), read(B::float_mul_scalar(other, 2.into())));
}

#[test]
fn a_plan_stores_only_what_is_read_again() {
    let builder = Builder::default();
    let x = builder.input(Source::Weight(0), &[4, 5], DType::F32);
    let (shared, broadcast) = ((x + 1.0).unary(Unary::Tanh), x.sum([1]).unary(Unary::Exp));
    let sum = (shared * broadcast - shared).sum([0]);
    let (stored, outputs) = ([shared, x.sum([1]), broadcast, sum].map(|var| var.id), [sum.id]);
    let graph = builder.finish();
    let blocks = Blocks::new(&graph, &outputs, 4, &machine());
    let plan = Plan::new(&graph, &blocks, &outputs, Stage::Weights);
    // A sum is computed at its turn, whoever reads it.
    let is_stored = |id: &usize| !plan.defers(*id) || matches!(graph.nodes[*id].op, Op::Sum(_));
    assert_eq!(plan.nodes().filter(is_stored).collect::<Vec<_>>(), stored);
}
