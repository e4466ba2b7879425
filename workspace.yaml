load_from:
  - python_module:
      module_name: windowshop.pipelines.definitions
      location_name: windowshop
