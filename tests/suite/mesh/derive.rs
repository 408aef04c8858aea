//! A user's struct in a `PerDevice`.
#![forbid(unsafe_code)]

use std::sync::Mutex;

use affinity_core::{
    ANY, Device, DeviceValue, DeviceVec, ErrorKind, PerDevice, Pod, Result, Stream,
};

use crate::common::{add, first, refused, second};
use crate::harness::{Outcome, cases};

cases![each_device_gets_its_own_struct: TWO, a_field_on_another_device_is_refused: TWO];

#[derive(DeviceValue)]
struct Layer<T: Pod, const GPU: usize>(u8, DeviceVec<GPU, T>, Option<DeviceVec<GPU, T>>);

#[derive(DeviceValue)]
#[device_value(crate = affinity_core)]
struct Model<const DEPTH: usize, const N: usize> {
    name: String,
    device: &'static Device<N>,
    layers: Vec<Layer<u32, N>>,
    streams: [Stream<N>; DEPTH],
}

fn model<const N: usize>(
    device: &Device<N>,
    bias: Option<DeviceVec<N, u32>>,
) -> Result<Model<1, N>> {
    let layers = vec![Layer(7, device.run(|gpu| gpu.upload(&[gpu.slot() as u32]))?, bias)];
    Ok(Model {
        name: "small".to_owned(),
        device: device.root(),
        layers,
        streams: [device.new_stream()?],
    })
}

fn each_device_gets_its_own_struct() -> Outcome {
    static MODEL: PerDevice<Model<1, ANY>> = PerDevice::new();
    static CACHE: PerDevice<Mutex<Model<1, ANY>>> = PerDevice::new();
    fn read<const N: usize>(device: &Device<N>) -> Result<Vec<u32>> {
        let shared: &Model<1, N> = MODEL.get_or_try_init(device, |gpu| model(gpu, None))?;
        let mut own = CACHE.get_or_try_init(device, |gpu| model(gpu, None))?;
        assert_eq!(
            (shared.name.as_str(), shared.layers[0].0, shared.device.slot()),
            ("small", 7, device.slot())
        );
        shared.streams[0].run(|gpu| {
            add(gpu, 10, &mut own.layers[0].1)?;
            Ok([gpu.download(&shared.layers[0].1)?, gpu.download(&own.layers[0].1)?].concat())
        })
    }
    assert_eq!(
        [read(first())?, read(second())?, read(second().as_any())?],
        [[0, 10], [1, 11], [1, 21]]
    );
    Ok(())
}

fn a_field_on_another_device_is_refused() -> Outcome {
    static MODEL: PerDevice<Model<1, ANY>> = PerDevice::new();
    let stray = second().as_any().run(|gpu| gpu.zeros(1))?;
    let made = MODEL.get_or_try_init(first().as_any(), |gpu| model(gpu, Some(stray)));
    refused(made.map(drop), ErrorKind::WrongDevice, &["this buffer is on device 1"]);
    assert!(MODEL.get(first())?.is_none());
    Ok(())
}
