//! A compiled loss is used again, but never stale.

use crate::models::{Labelled, Mlp, labelled};
use crate::oracle::{dense, device, host, random};
use burn::module::{Module, Param};
use burn::tensor::Tensor;
use burn_curvature::{Batch, Fixed, LossCache, Matrix, ObjectiveConfig, Stream};

/// Checks that `cache` changes no bit of the matrix, and returns the compilations that it took.
fn compilations<M: Module, B: Batch>(
    cache: &LossCache,
    (model, batch): (&M, &B),
    loss: impl Fn(&M, B) -> Tensor<1>,
) -> usize {
    let before = cache.compilations();
    for matrix in [Matrix::Hessian, Matrix::GaussNewton] {
        let config = ObjectiveConfig::new().with_matrix(matrix);
        let found = dense(&config.init_cached(cache, model, batch, &loss).unwrap());
        assert_eq!(host(found), host(dense(&config.init(model, batch, &loss).unwrap())));
    }
    cache.compilations() - before
}

#[test]
fn new_values_need_no_compilation_and_new_operations_do() {
    let cache = LossCache::default();
    let model = |seed| {
        let mut model = Mlp::new(&device());
        model.hidden.weight =
            Param::from_tensor(random(model.hidden.weight.dims(), seed, &device()));
        Mlp { hidden: model.hidden.no_grad(), ..model }
    };
    let loss = |coefficient: f64, shift: f64| {
        move |model: &Mlp, (x, y): Labelled<2>| {
            let shift = Tensor::<2>::from_data([[shift]], (&x.device(), x.dtype()));
            model.loss((x + shift, y)) * coefficient
        }
    };
    let (batch, longer) = (labelled([6, 4], &device()), labelled([7, 4], &device()));
    let other = (random([6, 4], 9, &device()), batch.1.clone());

    assert_eq!(compilations(&cache, (&model(0), &batch), loss(1.0, 0.0)), 2);
    assert_eq!(compilations(&cache, (&model(0), &other), loss(1.0, 0.0)), 0, "other rows");
    assert_eq!(compilations(&cache, (&model(1), &batch), loss(1.0, 0.0)), 0, "frozen weights");
    assert_eq!(compilations(&cache, (&model(0), &batch), loss(1.0, 0.5)), 0, "a tensor from data");
    assert_eq!(compilations(&cache, (&model(0), &batch), loss(3.0, 0.0)), 2, "a coefficient");
    assert_eq!(compilations(&cache, (&model(0), &longer), loss(1.0, 0.0)), 2, "a shape");
    assert_eq!(compilations(&cache, (&model(0).unfreeze(), &batch), loss(1.0, 0.0)), 2, "thawed");
    assert_eq!(compilations(&cache, (&model(0), &batch), loss(1.0, 0.0)), 0, "the first again");
}

#[test]
fn each_batch_of_a_stream_brings_its_own_fixed_module() {
    let (model, (x, y)) = (Mlp::new(&device()), labelled([6, 4], &device()));
    let scales = [0, 1].map(|seed| random([1, 4], seed, &device()));
    let fixed = || scales.clone().map(|it| (x.clone(), y.clone(), Fixed(Param::from_tensor(it))));
    let plain = || scales.clone().map(|it| (x.clone() * it, y.clone()));
    let (config, fixed, plain) = (ObjectiveConfig::new(), Stream(fixed), Stream(plain));
    let found =
        config.init(&model, &fixed, |model, (x, y, scale)| model.loss((x * scale.val(), y)));
    let expected = config.init(&model, &plain, Mlp::loss);
    crate::oracle::assert_close(dense(&found.unwrap()), dense(&expected.unwrap()), 1e-12);
}
