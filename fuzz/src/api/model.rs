//! What every storage and tensor should be, and the check that it is.

use crate::input::Input;
use crate::native::storage::*;
use crate::native::tensor::*;
use crate::native::types::*;
use crate::shape::Shape;
use std::cell::RefCell;
use std::ptr::null_mut;
use std::rc::Rc;

/// No call is made that would touch more elements, or make more, unless it is sure to be refused.
const MAX_ELEMENTS: i128 = 1 << 11;
/// Calls are made on this many of the newest handles of each type.
pub const WITHIN_REACH: usize = 8;

pub fn is_modelled(count: i128) -> bool {
    count <= MAX_ELEMENTS
}

pub fn is_modelled_or_refused(count: i128) -> bool {
    is_modelled(count) || count > super::LIMIT as i128 * 2
}

pub fn bytes(dtype: th_dtype, count: i128) -> i128 {
    count.saturating_mul(th_dtype_size(dtype) as i128)
}

pub struct Storage {
    pub dtype: th_dtype,
    /// Under 128, which every type holds exactly. `None` is undefined.
    pub values: Vec<Option<u8>>,
}

pub struct Tensor {
    pub storage: Shared<Storage>,
    pub shape: Shape,
}

pub type Shared<T> = Rc<RefCell<T>>;

pub fn shared<T>(object: T) -> Shared<T> {
    Rc::new(RefCell::new(object))
}

impl Storage {
    pub fn new(dtype: th_dtype, count: i128) -> Shared<Storage> {
        shared(Storage { dtype, values: vec![None; count as usize] })
    }

    /// # Safety
    /// `data` holds this storage's elements from `first` on, of which `at` is one.
    unsafe fn check_element(&self, data: *const u8, first: usize, at: usize) {
        let Some(value) = self.values[at] else { return };
        let element = data.add((at - first) * th_dtype_size(self.dtype));
        let found = match self.dtype {
            TH_DTYPE_BYTE | TH_DTYPE_CHAR => element.read().into(),
            TH_DTYPE_SHORT => element.cast::<i16>().read().into(),
            TH_DTYPE_INT => element.cast::<i32>().read().into(),
            TH_DTYPE_LONG => element.cast::<i64>().read() as f64,
            TH_DTYPE_FLOAT => element.cast::<f32>().read().into(),
            TH_DTYPE_DOUBLE => element.cast::<f64>().read(),
            _ => match i32::from(element.cast::<u16>().read()) {
                0 => 0.0,
                bits => f64::from(1024 + bits % 1024) * 2f64.powi(bits / 1024 - 25),
            },
        };
        assert_eq!(found, f64::from(value), "element {at}");
    }
}

impl Tensor {
    pub fn fresh(dtype: th_dtype, shape: Shape) -> Shared<Tensor> {
        shared(Tensor { storage: Storage::new(dtype, shape.end()), shape })
    }

    pub fn dtype(&self) -> th_dtype {
        self.storage.borrow().dtype
    }

    pub fn fits(&self) -> bool {
        self.shape.end() <= self.storage.borrow().values.len() as i128
    }

    fn check(&mut self, handle: *mut th_tensor) {
        let found = Shape::of(handle);
        assert!(found.agrees_with(&self.shape), "{found:?} is not {:?}", self.shape);
        // A stride that is never used may be anything, but `unfold` can overflow it.
        self.shape = found;
        let (shape, storage) = (&self.shape, self.storage.borrow());
        assert_eq!(th_tensor_dtype(handle), storage.dtype);
        assert_eq!(i128::from(th_tensor_count(handle)), shape.count());
        assert_eq!(th_tensor_is_contiguous(handle), shape.is_contiguous());
        let data = th_tensor_data(handle).cast::<u8>();
        assert_eq!(data.is_null(), shape.count() == 0 || !self.fits());
        if !data.is_null() {
            let first = shape.offset as usize;
            for at in first..shape.end() as usize {
                // SAFETY: the tensor fits its storage.
                unsafe { storage.check_element(data, first, at) };
            }
        }
    }
}

/// Handles with their objects. One that has ended stays for a while, to be refused.
pub struct Handles<H, T>(Vec<(*mut H, Option<Shared<T>>)>);

impl<H, T> Default for Handles<H, T> {
    fn default() -> Self {
        Handles(Vec::new())
    }
}

impl<H, T> Handles<H, T> {
    /// One of the newest few.
    pub fn pick(&self, input: &mut Input<'_>) -> (*mut H, Option<Shared<T>>) {
        let age = input.below(self.0.len().clamp(1, WITHIN_REACH));
        self.0.iter().rev().nth(age).cloned().unwrap_or((null_mut(), None))
    }

    /// Takes a constructor's output, which must be untouched if there is no object.
    #[track_caller]
    pub fn add(&mut self, handle: *mut H, object: Option<Shared<T>>) {
        assert_eq!(handle.is_null(), object.is_none());
        if object.is_some() {
            assert!(self.0.iter().all(|&(old, _)| old != handle), "a handle was issued twice");
            self.0.push((handle, object));
        }
    }

    /// Returns its object, if it was live.
    pub fn end(&mut self, handle: *mut H) -> Option<Shared<T>> {
        self.0.iter_mut().find(|(known, _)| *known == handle)?.1.take()
    }

    pub fn live(&self) -> Vec<(*mut H, Shared<T>)> {
        self.newest(usize::MAX).map(|(handle, object)| (handle, object.clone())).collect()
    }

    fn newest(&self, count: usize) -> impl Iterator<Item = (*mut H, &Shared<T>)> {
        let newest = self.0.iter().skip(self.0.len().saturating_sub(count));
        newest.filter_map(|(handle, object)| Some((*handle, object.as_ref()?)))
    }
}

#[derive(Default)]
pub struct Objects {
    pub storages: Handles<th_storage, Storage>,
    pub tensors: Handles<th_tensor, Tensor>,
}

impl Objects {
    pub fn check(&self, newest: usize) {
        self.tensors.newest(newest).for_each(|(handle, tensor)| tensor.borrow_mut().check(handle));
        for (handle, storage) in self.storages.newest(newest) {
            let (storage, data) = (storage.borrow(), th_storage_data(handle).cast());
            assert_eq!(th_storage_dtype(handle), storage.dtype);
            assert_eq!(th_storage_count(handle) as usize, storage.values.len());
            // SAFETY: the storage is as long as its model.
            (0..storage.values.len()).for_each(|at| unsafe { storage.check_element(data, 0, at) });
        }
    }

    pub fn release_all(&self) {
        for (handle, tensor) in &self.tensors.0 {
            assert_eq!(th_tensor_release(*handle) == TH_OK, tensor.is_some());
        }
        for (handle, storage) in &self.storages.0 {
            assert_eq!(th_storage_release(*handle) == TH_OK, storage.is_some());
        }
    }
}
