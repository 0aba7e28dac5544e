//! Each device gets the profile of its kind.

use burn::tensor::{DType, Device};
use burn_nystrom_device::{Processor, Profile};
use support::Backend;

#[test]
fn flex_and_ndarray_run_on_the_caller_with_or_without_autodiff() {
    for backend in [Backend::Cpu, Backend::Ndarray] {
        let device = backend.device().unwrap();
        assert_eq!(Profile::of(&device.clone().autodiff()), Profile::CPU);
        assert_eq!(Profile::of(&device), Profile::CPU);
    }
    assert_eq!(Profile::CPU.lanes(), rayon::current_num_threads());
    assert_eq!(Profile::CPU.launch_elements(), 4096);
}

#[test]
fn back_ends_that_are_not_compiled_in_are_known_by_name() {
    let kinds = [
        ("Device<Cube(Cpu(CpuDevice))>", Processor::ThreadPool, 24),
        ("Device<LibTorch(Cpu)>", Processor::ThreadPool, 24),
        ("Device<Cube(Cuda(Cuda(0)))>", Processor::Gpu, 11),
        ("Device<LibTorch(Cuda(1))>", Processor::Gpu, 11),
        ("Device<LibTorch(Mps)>", Processor::Gpu, 24),
        ("Device<Cube(Hip(AmdDevice(0)))>", Processor::Gpu, 24),
    ];
    for (name, processor, bits) in kinds {
        let profile = Profile::named(name);
        assert_eq!((profile.processor, profile.product_bits), (processor, bits), "{name}");
        assert_eq!(profile.lanes(), 1);
    }
}

#[test]
fn a_software_adapter_has_a_gpus_limits_and_a_cpus_speed() {
    let named = |kind| Profile::named(&format!("{:?}", Device::wgpu(kind)));
    assert_eq!(named(burn::tensor::DeviceKind::DiscreteGpu(0)), Profile::GPU);
    let software = named(burn::tensor::DeviceKind::Cpu);
    assert_eq!((software.is_cpu(), software.flops), (false, Profile::CPU.flops));
    assert_eq!(software.rows_in_buffer(2100 * 2101, DType::F32), 7);
}

#[test]
fn a_simulation_ends_with_its_scope_and_stays_on_its_thread() {
    let is_cpu = || Profile::of(&Device::flex()).is_cpu();
    Profile::GPU.simulate(|| {
        assert!(std::thread::spawn(is_cpu).join().unwrap());
        assert!(Profile::CPU.simulate(is_cpu));
        assert!(!is_cpu());
    });
    assert!(std::panic::catch_unwind(|| Profile::GPU.simulate(|| panic!("on purpose"))).is_err());
    assert!(is_cpu());
}

#[test]
fn a_recording_is_not_measured_or_simulated() {
    let profile = Profile::CUDA.simulate(|| Profile::of(&Device::capture()));
    assert_eq!((profile.is_cpu(), profile.is_gpu(), profile.product_bits), (false, false, 24));
}

#[test]
#[ignore = "needs a WGPU adapter"]
fn wgpu_is_a_gpu_with_full_products() {
    let profile = Profile::of(&Backend::Wgpu.device().unwrap());
    assert_eq!((profile.processor, profile.product_bits), (Processor::Gpu, 24));
}
