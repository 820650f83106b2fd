version: v2
lint:
  use: [STANDARD]
  # The folder names the generated Python module, and stored records carry their own version.
  except: [PACKAGE_DIRECTORY_MATCH, PACKAGE_VERSION_SUFFIX]
breaking:
  use: [WIRE_JSON]
