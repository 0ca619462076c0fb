version: v2
lint:
  use: [STANDARD, COMMENTS]
  # Catalog hands the collection's calls to Matching unchanged, so the two share their messages.
  except: [RPC_REQUEST_RESPONSE_UNIQUE, RPC_REQUEST_STANDARD_NAME, RPC_RESPONSE_STANDARD_NAME]
breaking:
  use: [FILE]
