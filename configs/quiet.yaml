# Hydra writes nothing into a run folder, so it cannot spoil one that exists.
hydra:
  output_subdir: null
  run:
    dir: ${scratch:}
  sweep:
    dir: ${scratch:}
  hydra_logging:
    root:
      level: WARNING
    loggers:
      hydra:
        level: INFO
  help:
    app_name: pcbench ${hydra.job.config_name}
    template: |
      Usage: ${hydra.help.app_name} [KEY=VALUE ...] [FLAGS]

      ${hydra.help.header}
      Flags:
        -m, --multirun      a job for every combination of comma-separated values
        --cfg job           print the composed config, and stop
        --config-dir DIR    find more options in DIR/GROUP/OPTION.yaml
        --hydra-help        Hydra's other flags

      Keys, as they stand:

      $CONFIG
