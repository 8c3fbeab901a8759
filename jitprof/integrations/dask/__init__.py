"""`jitprof.profile_cluster`: plugins record each Dask worker and send the file to the client."""
