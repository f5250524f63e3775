-- A hook that changes only a script's first key would give a lock one key when its
-- call leads a run and another when it does not.
if calls > 1 and string.sub(KEYS[2], 1, #KEYS[1]) ~= KEYS[1] then
  return redis.error_reply('ERR something on the way changes only some of the keys')
end
