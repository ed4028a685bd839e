load_from:
  - python_module:
      module_name: lb_agent.definitions
      location_name: plasmagraph
      working_directory: .
