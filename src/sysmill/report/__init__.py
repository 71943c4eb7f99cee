"""Looking at data: the inputs that folders hold, one record, or a whole dataset.

`survey` serves `sysmill init`, and `page` serves `sysmill report`. A kind's own plots and findings
are in the module that `views.VIEWS` names. Without one it gets what `general` says of any table.
"""
