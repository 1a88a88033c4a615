!!python/object:splat4d.host.trainer.SceneTrainerConfig
_target: !!python/name:splat4d.host.trainer.SceneTrainer ''
data: null
experiment_name: demo
gradient_accumulation_steps: {}
load_checkpoint: null
load_config: null
load_dir: null
load_scheduler: true
load_step: null
log_gradients: false
logging: !!python/object:nerfstudio.configs.base_config.LoggingConfig
  local_writer: !!python/object:nerfstudio.configs.base_config.LocalWriterConfig
    _target: !!python/name:nerfstudio.utils.writer.LocalWriter ''
    enable: true
    max_log_size: 10
    stats_to_track: !!python/tuple
    - !!python/object/apply:nerfstudio.utils.writer.EventName
      - Train Iter (time)
    - !!python/object/apply:nerfstudio.utils.writer.EventName
      - Train Rays / Sec
    - !!python/object/apply:nerfstudio.utils.writer.EventName
      - Test PSNR
    - !!python/object/apply:nerfstudio.utils.writer.EventName
      - Vis Rays / Sec
    - !!python/object/apply:nerfstudio.utils.writer.EventName
      - Test Rays / Sec
    - !!python/object/apply:nerfstudio.utils.writer.EventName
      - ETA (time)
  max_buffer_size: 20
  profiler: none
  relative_log_dir: !!python/object/apply:pathlib.PosixPath []
  steps_per_log: 100
machine: !!python/object:nerfstudio.configs.base_config.MachineConfig
  device_type: cuda
  dist_url: auto
  machine_rank: 0
  num_devices: 1
  num_machines: 1
  seed: 42
max_num_iterations: 450
method_name: minute4d
mixed_precision: false
optimizers: {}
output_dir: !!python/object/apply:pathlib.PosixPath
- outputs
pipeline: !!python/object:splat4d.host.pipeline.ScenePipelineConfig
  _target: !!python/name:splat4d.host.pipeline.ScenePipeline ''
  datamanager: !!python/object:splat4d.host.datamanager.RecordingDataManagerConfig
    _target: !!python/name:splat4d.host.datamanager.RecordingDataManager ''
    cache_images: gpu
    cache_images_type: float32
    camera_res_scale_factor: 1.0
    data: null
    dataparser: !!python/object:dataparsers.video.VideoDataParserConfig
      _target: !!python/name:dataparsers.video.VideoDataParser ''
      data: null
      depth_model: depth-anything/Depth-Anything-V2-Small-hf
      downscale_factor: 8.0
      frames: null
      holdout_every: 8
      keyframe_every: null
      masks: null
      max_size: 960
      sam2_model: facebook/sam2.1-hiera-tiny
    eval_image_indices: !!python/tuple
    - 0
    eval_num_images_to_sample_from: -1
    eval_num_times_to_repeat_images: -1
    fps_reset_every: 100
    images_on_gpu: false
    masks_on_gpu: false
    max_thread_workers: null
    train_cameras_sampling_seed: 42
    train_cameras_sampling_strategy: random
  model: !!python/object:minute4d_ns.model.Minute4DModelConfig
    _target: !!python/name:minute4d_ns.model.Minute4DModel ''
    collider_params:
      far_plane: 6.0
      near_plane: 2.0
    density: loss
    depth_weight: 0.4
    enable_collider: false
    eval_num_rays_per_chunk: 4096
    loss_coefficients:
      rgb_loss_coarse: 1.0
      rgb_loss_fine: 1.0
    max_gaussians: 1000
    prompt: null
    quality: default
    refine_exposure: true
    refine_poses: true
    seg_track: false
    sh_degree: 0
    ssim_weight: 0.3
    tapip3d_result: null
    time_order: 0
    window_frames: 24
    write_tapip3d: false
project_name: nerfstudio-project
prompt: null
ray_address: null
relative_model_dir: !!python/object/apply:pathlib.PosixPath
- nerfstudio_models
run_folder: null
save_only_latest_checkpoint: true
start_paused: false
steps_per_eval_all_images: 0
steps_per_eval_batch: 0
steps_per_eval_image: 1000
steps_per_save: 2000
timestamp: stored
use_grad_scaler: false
viewer: !!python/object:nerfstudio.configs.base_config.ViewerConfig
  camera_frustum_scale: 0.1
  default_composite_depth: false
  image_format: jpeg
  jpeg_quality: 75
  make_share_url: false
  max_num_display_images: 24
  num_rays_per_chunk: 32768
  quit_on_train_completion: false
  relative_log_filename: viewer_log_filename.txt
  websocket_host: 127.0.0.1
  websocket_port: null
  websocket_port_default: 7007
vis: viewer
