//! Starting and ending a `THCState`.

use crate::abi::{Resources, State, THCStream};
use crate::caching::api::{th_cuda_current_device, th_cuda_device_count};
use crate::caching::{THCCachingAllocator_get, THCCachingHostAllocator_emptyCache};
use crate::error::{Outcome, native, refuse, zeroed};
use crate::host::th_free;
use crate::{memory, streams};
use std::ffi::{c_int, c_void};
use std::ptr::null_mut;

/// The live device bytes at which the GC hook first runs.
const FIRST_SOFT_LIMIT: isize = 300_000_000;

pub fn current_device() -> Outcome<c_int> {
    let mut device = 0;
    // SAFETY: the call only writes its output.
    native(unsafe { th_cuda_current_device(&mut device) }).map(|()| device)
}

/// # Safety
/// `state` is null or readable.
pub unsafe fn check_started(state: *const State) -> Outcome {
    if state.is_null() || (*state).devices == 0 {
        return refuse!(1 => "the THCState is NULL, or THCudaInit has not started it");
    }
    Ok(())
}

/// # Safety
/// `state` is null or readable.
pub unsafe fn check_device(state: *const State, device: c_int) -> Outcome<usize> {
    check_started(state)?;
    if !(0..(*state).devices).contains(&device) {
        return refuse!("{device} is not a device");
    }
    Ok(device as usize)
}

/// Keeps the allocators that were set beforehand.
///
/// # Safety
/// `state` is null, or is zero but for those.
pub unsafe fn start(state: *mut State) -> Outcome {
    unsafe extern "C" fn release_at_thread_exit(stream: *mut c_void) {
        streams::release(stream.cast());
    }
    if state.is_null() {
        return refuse!(1 => "the THCState is NULL");
    }
    let mut count = 0;
    native(th_cuda_device_count(&mut count))?;
    let keys = zeroed::<libc::pthread_key_t>(count as usize)?;
    let resources = zeroed::<Resources>(count as usize).inspect_err(|_| th_free(keys.cast()))?;
    ((*state).current_streams, (*state).resources) = (keys, resources);
    ((*state).devices, (*state).user_streams) = (0, 0);
    for device in 0..count as usize {
        let list = streams::default_of(device as c_int).and_then(|stream| {
            let list = zeroed::<*mut THCStream>(1)?;
            if libc::pthread_key_create(keys.add(device), Some(release_at_thread_exit)) != 0 {
                th_free(list.cast());
                return refuse!("no thread-local key is left for the streams of device {device}");
            }
            list.write(stream);
            Ok(list)
        });
        (*resources.add(device)).streams = list.inspect_err(|_| {
            (*state).devices = device as c_int;
            release_tables(state);
        })?;
    }
    let state = &mut *state;
    // Only now, as a GC hook may have jumped out of any step above.
    state.devices = count;
    if state.device_allocator.is_null() {
        state.device_allocator = THCCachingAllocator_get().cast();
    }
    if state.host_allocator.is_null() {
        state.host_allocator = &raw mut memory::THCudaHostAllocator;
    }
    if state.managed_allocator.is_null() {
        state.managed_allocator = &raw mut memory::THCUVAAllocator;
    }
    state.soft_limit = FIRST_SOFT_LIMIT.into();
    Ok(())
}

/// # Safety
/// The state has a key and a list of streams for each of its devices.
unsafe fn release_tables(state: *mut State) {
    let State { devices, user_streams, current_streams, resources, .. } = *state;
    for device in 0..devices as usize {
        let (key, list) = (*current_streams.add(device), (*resources.add(device)).streams);
        streams::release(libc::pthread_getspecific(key).cast());
        libc::pthread_key_delete(key);
        (0..=user_streams as usize).for_each(|index| streams::release(*list.add(index)));
        th_free(list.cast());
    }
    th_free(current_streams.cast());
    th_free(resources.cast());
    ((*state).current_streams, (*state).resources) = (null_mut(), null_mut());
    ((*state).devices, (*state).user_streams) = (0, 0);
}

/// Ends the streams, and empties the caches.
///
/// # Safety
/// `state` is null or readable, and no other thread uses it.
pub unsafe fn stop(state: *mut State) -> Outcome {
    check_started(state)?;
    release_tables(state);
    THCCachingHostAllocator_emptyCache();
    let allocator = (*state).device_allocator;
    let code = (*allocator).empty_cache.map_or(0, |empty| empty((*allocator).state));
    memory::answer(allocator, code)
}
